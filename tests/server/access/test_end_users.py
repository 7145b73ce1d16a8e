import grpc
import pytest

from tests.server.access.stored import id_of, rows_naming
from tests.support.probing import data, in_background, is_gone, raw_channel, wait_for
from tests.support.waiting import eventually
from toolcrib import (
    AuthenticationError,
    InvalidRequestError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
)
from toolcrib._protocol.status import reason_of
from toolcrib._protocol.worker import AS_USER_HEADER, bearer
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub


def rows_of(crib, result):
    return [(row.user, row.actor, row.role) for row in crib.runs.find_call(result.call_id)]


def test_end_users_have_their_own_configurations_and_workers(user, shell):
    backend = user("backend", shell)
    ana, bo = backend.as_user("ana"), backend.as_user("bo")
    assert ana.toolkits.configure("locker", {"token": "only-anas-token"}).status == "ok"
    assert data(ana, "locker.peek")["token"] == "only-anas-token"
    for other in (bo, backend, user("backend", shell).as_user("ana")):
        assert not other.tools.call("locker.peek").success
    assert data(ana, "probe.tally") == data(bo, "probe.tally") == 1
    assert data(ana, "probe.pid") != data(bo, "probe.pid")


def test_an_end_user_has_the_role_that_the_operator_set_and_the_log_names_both(user, admin, shell):
    backend = user("backend", shell)
    ana = backend.as_user("ana")
    expected = [(f"{backend.name}/ana", backend.name, "customer")]
    assert backend.tools.call("till.echo").error_code == "DENIED"
    assert rows_of(admin, ana.tools.call("till.echo").raise_for_error()) == expected
    refused = ana.tools.call("probe.add", {"a": 1, "b": 2})
    assert (refused.error_code, rows_of(ana, refused)) == ("DENIED", expected)
    with ana.session() as turn, turn.tools.stream("till.echo") as events:
        list(events)
    assert rows_of(admin, events.result.raise_for_error()) == expected


def test_an_admin_can_give_one_end_user_another_role_but_not_admin(user, admin):
    backend = user("backend")
    ana, name = backend.as_user("ana"), f"{backend.name}/ana"
    assert ana.tools.call("safe.echo").success
    admin.admin.set_role(name, "clerk")
    assert ana.tools.call("safe.echo").error_code == "DENIED"
    with pytest.raises(InvalidRequestError):
        admin.admin.set_role(name, "admin")
    with pytest.raises(InvalidRequestError):
        admin.admin.add_key(name)


def test_no_two_ids_are_one_user_and_none_is_a_user_of_another_origin(user, admin):
    backend = user("backend")
    ids = ["admin", "Admin", " admin", "../admin", "a/b", "a%2Fb", "é", "e\u0301", "a\nb", "oidc:a"]
    for each in ids:
        end_user = backend.as_user(each)
        assert end_user.resources.list() == []
        end_user.resources.add("mine", "x")
        (row,) = rows_of(end_user, end_user.tools.call("till.echo"))
        assert row[0].startswith(f"{backend.name}/")
    assert [each.origin for each in backend.admin.users()] == [backend.name] * len(ids)
    for name in (f"{backend.name}/cy", "oidc:cy"):
        with pytest.raises(InvalidRequestError):
            admin.admin.add_user(name, "agent")


@pytest.mark.parametrize("header", ["", "%FF", "%00", "x" * 257])
def test_an_id_that_is_lost_or_mangled_is_refused(gateway, user, header):
    metadata = [*bearer(user("backend").key), (AS_USER_HEADER, header)]
    with raw_channel(gateway.address) as channel, pytest.raises(grpc.RpcError) as caught:
        GatewayServiceStub(channel).ListTools(pb.ListToolsRequest(), metadata=metadata)
    assert reason_of(caught.value) == "INVALID_REQUEST"


def test_a_role_without_act_as_is_refused_under_its_own_name(user, admin, shell):
    agent = user("agent", shell)
    with pytest.raises(PermissionDeniedError, match="act_as"):
        agent.as_user("ana").tools.list()
    with pytest.raises(PermissionDeniedError, match="act_as"):
        agent.as_user("ana").tools.call("till.echo")
    since = admin.admin.keys(agent.name)[0].created_at
    kinds = [row.kind for row in admin.runs.entries(since=since) if row.user == agent.name]
    assert kinds == ["refusal"] * 2


def test_an_end_user_has_no_end_users(gateway, user):
    metadata = [*bearer(user("chain").key), (AS_USER_HEADER, "ana")]
    request = pb.CallToolRequest(tool="till.echo", as_user="bo")
    with raw_channel(gateway.address) as channel, pytest.raises(grpc.RpcError) as caught:
        GatewayServiceStub(channel).CallTool(request, metadata=metadata)
    assert reason_of(caught.value) == "PERMISSION_DENIED"


def test_each_end_user_has_their_own_rate_limit(user):
    backend = user("reseller")
    codes = [backend.as_user(each).tools.call("till.echo").error_code for each in "aaab"]
    assert codes == [None, None, "RATE_LIMITED", None]


def test_a_backend_has_a_limited_number_of_end_users(user):
    backend = user("backend")
    for number in range(20):
        backend.as_user(str(number)).approvals.list()
    with pytest.raises(LimitError, match="users_per_origin"):
        backend.as_user("more").approvals.list()
    backend.admin.delete_user(f"{backend.name}/0")
    assert backend.as_user("more").approvals.list() == []


def test_a_backend_relays_only_the_approval_of_the_user_who_asked(user, shell):
    backend = user("backend", shell)
    ana = backend.as_user("ana")
    approval_id = ana.tools.call("till.empty").approval_id
    for other in (backend, backend.as_user("bo")):
        with pytest.raises(NotFoundError):
            other.approvals.approve(approval_id)
    ana.approvals.approve(approval_id)
    assert ana.tools.call("till.empty", approval_id=approval_id).success


@pytest.mark.parametrize("whom", ["the end user", "the backend"])
def test_deleting_removes_secrets_storage_recordings_and_workers(gateway, user, admin, whom):
    backend = user("backend")
    ana, name = backend.as_user("ana"), f"{backend.name}/ana"
    ana.toolkits.configure("locker", {"token": "only-anas-token"})
    ana.resources.add("diary", "private")
    ana.connections.set_api_key("notes", "only-anas-api-key")
    ana.tools.call("till.empty")
    with ana.session(record=True) as turn:
        data(turn, "probe.tally")
        turn.state.save("draft")
        pids = [data(ana, "locker.peek")["pid"], data(ana, "probe.pid")]
        user_id = id_of(gateway, name)
        held = {"configurations", "storage", "recordings", "sessions", "states", "approvals"}
        assert held | {"connections", "library"} <= rows_naming(gateway, user_id).keys()
        if whom == "the backend":
            admin.admin.delete_user(backend.name)
        else:
            backend.admin.delete_user(name)
        eventually(lambda: all(map(is_gone, pids)))
        assert name in [row.user for row in admin.runs.inspect(turn.id)]
        assert rows_naming(gateway, user_id).keys() == {"audit", "runs"}


def test_a_running_read_does_not_start_a_worker_for_a_deleted_user(user, admin, shell):
    backend = user("backend", shell)
    ana, name = backend.as_user("ana"), f"{backend.name}/ana"
    call = in_background(ana.tools.call, "probe.wait", timeout=10)
    wait_for(ana, "gate started")
    backend.admin.delete_user(name)
    try:
        assert "deleted" in call.result().error
    except AuthenticationError as error:
        assert "deleted" in str(error)
    assert name not in [worker.owner for worker in admin.admin.workers()]
    assert backend.admin.users() == []


@pytest.mark.parametrize("streamed", [False, True])
def test_a_call_on_a_shared_worker_ends_with_its_end_users_rights(user, admin, shell, streamed):
    backend = user("backend", shell)
    ana, name = backend.as_user("ana"), f"{backend.name}/ana"
    options = {"timeout": 5} | ({"on_event": lambda event: None} if streamed else {})

    def calls_on_till():
        return sum(worker.active_calls for worker in admin.admin.workers() if not worker.owner)

    for change, error in [
        (lambda: admin.admin.set_role(name, "readonly"), PermissionDeniedError),
        (lambda: backend.admin.delete_user(name), AuthenticationError),
    ]:
        eventually(lambda: not calls_on_till())
        call = in_background(ana.tools.call, "till.linger", {"seconds": 600}, **options)
        eventually(calls_on_till)
        change()
        with pytest.raises(error):
            call.result()
    assert backend.as_user("bo").tools.call("till.echo").success
