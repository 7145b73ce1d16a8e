import time

import grpc
import pytest

from tests.support.probing import data
from toolcrib import InvalidRequestError, LimitError, SessionExpiredError
from toolcrib._protocol.status import reason_of
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2 as pb


def refusal(rpc, request, **options):
    with pytest.raises(grpc.RpcError) as caught:
        rpc(request, **options)
    return reason_of(caught.value)


def test_a_session_ends_when_idle_but_not_while_a_call_runs(stub):
    stub.CallTool(pb.CallToolRequest(tool="probe.pid"))
    session = stub.OpenSession(pb.OpenSessionRequest(idle_timeout_ms=1000)).session_id
    slow = pb.CallToolRequest(tool="probe.wait", session_id=session, timeout_ms=1300)
    assert stub.CallTool(slow).result.error_code == "TIMEOUT"
    keep = pb.KeepSessionAliveRequest(session_id=session)
    stub.KeepSessionAlive(keep)
    time.sleep(1.1)  # Idleness is the thing under test, and looking would end it.
    assert refusal(stub.KeepSessionAlive, keep) == "SESSION_EXPIRED"


def test_another_user_can_neither_use_nor_close_a_session(crib, stub, new_key):
    stranger = {"metadata": bearer(new_key())}
    listing = pb.ListToolsRequest(session_id=crib.id)
    assert refusal(stub.ListTools, listing, **stranger) == "SESSION_EXPIRED"
    stub.CloseSession(pb.CloseSessionRequest(session_id=crib.id), **stranger)
    assert stub.ListTools(listing).tools


def test_closing_a_session_ends_those_opened_from_it(crib, stub):
    with crib.session() as inner:
        stub.CloseSession(pb.CloseSessionRequest(session_id=crib.id))
        with pytest.raises(SessionExpiredError):
            inner.tools.list()


def test_a_turn_sees_only_its_own_picks_and_the_next_starts_clean(crib):
    entry = {"toolkit": "locker", "config": {"token": "t"}, "name": "box", "tools": ["peek"]}
    with crib.session([entry], inherit=False) as turn:
        assert [tool.path for tool in turn.tools.list()] == ["box.peek"]
        assert turn.tools.call("box.echo").error_code == "UNKNOWN_TOOL"
        assert not turn.tools.call("probe.pid").success
        worker = data(turn, "peek")["pid"]
    with crib.session(inherit=False) as turn:
        assert turn.tools.list() == []
    with crib.session([entry], inherit=False) as turn:
        assert data(turn, "peek")["pid"] == worker


def test_a_pick_refers_to_a_configuration_and_can_only_narrow_it(crib):
    crib.toolkits.configure("locker", {"token": "t"}, name="crm", scope="user")
    with crib.session([{"use": "crm", "tools": ["peek"]}], inherit=False) as turn:
        assert [tool.path for tool in turn.tools.list()] == ["crm.peek"]
        with turn.session([{"use": "crm", "tools": ["peek", "echo"]}]) as inner:
            assert [tool.path for tool in inner.tools.list()] == ["crm.peek"]
        crib.toolkits.configure("locker", {"token": "newer"}, name="crm", scope="user")
        assert data(turn, "peek")["token"] == "newer"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"toolkit": "locker", "config": {}}, r'toolkits\[1\] \("locker"\): token: is required'),
        ({"use": "prob"}, 'Did you mean "probe"'),
        ({"use": "probe"}, "also called"),
        ({"use": "probe", "tools": ["ad"]}, 'no tool "ad"'),
        ({"use": "probe", "toolkit": "probe"}, "either"),
    ],
)
def test_one_bad_entry_names_itself(crib, entry, cause):
    with pytest.raises(InvalidRequestError, match=cause), crib.session([{"use": "probe"}, entry]):
        pass


def test_sessions_nest_to_a_limit(crib):
    sessions = [crib]
    with pytest.raises(LimitError, match="8 deep"):
        for _ in range(8):
            sessions.append(sessions[-1].session().__enter__())
    assert len(sessions) == 8
