import grpc
import pytest

from tests.support.probing import data, in_background, raw_channel, wait_for
from tests.support.stores import on_disk
from toolcrib import (
    AuthenticationError,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
)
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub


def test_a_key_is_neither_stored_nor_logged(gateway, user):
    ana = user("agent")
    ana.toolkits.list()
    assert on_disk(gateway, ana.name)
    assert not on_disk(gateway, ana.key) and ana.key not in gateway.log


def test_revoking_one_key_leaves_the_others(gateway, user, admin):
    ana = user("agent")
    second = admin.admin.add_key(ana.name, expires_in=3600)
    lasting, expiring = admin.admin.keys(ana.name)
    assert lasting.expires_at == 0
    assert expiring.expires_at == pytest.approx(expiring.created_at + 3600, abs=0.01)
    ana.toolkits.list()
    assert admin.admin.revoke_keys(ana.name, lasting.id) == 1
    with pytest.raises(AuthenticationError):
        ana.toolkits.list()
    with gateway.client(second) as again:
        assert again.toolkits.list()


def test_a_key_is_revoked_only_under_its_own_users_name(user, admin):
    ana, bo = user("agent"), user("agent")
    with pytest.raises(NotFoundError):
        admin.admin.revoke_keys(bo.name, admin.admin.keys(ana.name)[0].id)
    assert ana.toolkits.list()


def test_a_key_that_expires_ends_its_stream_and_then_opens_nothing(user):
    ana = user("agent", expires_in=1)
    with (
        pytest.raises(AuthenticationError, match="expired"),
        ana.tools.stream("till.wait", timeout=60) as events,
    ):
        list(events)
    with pytest.raises(AuthenticationError, match="expired"):
        ana.toolkits.list()


def test_revocation_ends_an_open_call_and_stops_its_tool(gateway, user, admin, shell):
    ana = user("agent", shell)
    with gateway.client(admin.admin.add_key(ana.name), session=False) as observer:
        call = in_background(ana.tools.call, "probe.wait_writing")
        wait_for(observer, "gate started")
        admin.admin.revoke_keys(ana.name, admin.admin.keys(ana.name)[0].id)
        with pytest.raises(AuthenticationError, match="may have run"):
            call.result(30)
        wait_for(observer, "gate cancelled")
    with pytest.raises(AuthenticationError):
        ana.tools.call("probe.pid")


@pytest.mark.parametrize("ending", ["revoke_keys", "delete_user"])
def test_an_open_stream_ends_with_its_key(user, admin, shell, ending):
    ana = user("agent", shell)
    with ana.tools.stream("till.linger", {"seconds": 600}, timeout=30) as events:
        assert next(events).kind == "status"
        getattr(admin.admin, ending)(ana.name)
        with pytest.raises(AuthenticationError):
            next(events)


def test_revocation_during_a_streams_first_write_stops_the_tool_and_ends_it(gateway, user, admin):
    ana = user("agent")
    call = pb.CallToolRequest(tool="desk.dictate", arguments_json='{"size": 200000}')
    small_window = ("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)
    with (
        gateway.client(admin.admin.add_key(ana.name), session=False) as observer,
        raw_channel(gateway.address, *small_window) as channel,
    ):
        stream = GatewayServiceStub(channel).StreamTool(
            pb.StreamToolRequest(call=call), metadata=bearer(ana.key), timeout=10
        )
        stream.initial_metadata()  # It comes with the chunk, whose write then waits for a read.
        admin.admin.revoke_keys(ana.name, admin.admin.keys(ana.name)[0].id)
        data(observer, "desk.await_interruption", timeout=10)
        with pytest.raises(grpc.RpcError) as caught:
            list(stream)
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_new_role_ends_a_running_write_without_inviting_a_repeat(user, admin, shell):
    ana = user("agent", shell)
    call = in_background(ana.tools.call, "probe.wait_writing")
    wait_for(ana, "gate started")
    admin.admin.set_role(ana.name, "readonly")
    with pytest.raises(PermissionDeniedError, match=r"role has changed.*may have run"):
        call.result(30)
    assert data(ana, "probe.caller")["role"] == "readonly"


def test_a_new_user_inherits_nothing_from_a_deleted_one_of_the_same_name(gateway, user, admin):
    old = user("agent")
    old.resources.add("diary", "private")
    admin.admin.delete_user(old.name)
    with gateway.client(admin.admin.add_user(old.name, "agent")) as new:
        assert new.resources.list() == []
    with pytest.raises(AuthenticationError):
        old.toolkits.list()


def test_the_first_admin_cannot_be_locked_out(admin):
    with pytest.raises(InvalidRequestError):
        admin.admin.delete_user("admin")
    with pytest.raises(InvalidRequestError):
        admin.admin.set_role("admin", "readonly")
    with pytest.raises(InvalidRequestError):
        admin.admin.revoke_keys("admin", admin.admin.keys("admin")[0].id)
    assert admin.admin.revoke_keys("admin") == 0
    assert admin.admin.users()
