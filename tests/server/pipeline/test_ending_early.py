import grpc
import pytest

from tests.support.probing import count, data, wait_for
from toolcrib.v1 import gateway_pb2 as pb


def test_a_timeout_reaches_the_tool_and_a_read_may_be_retried(crib):
    worker = data(crib, "probe.pid")
    result = crib.tools.call("probe.wait", timeout=0.2)
    assert (result.error_code, result.retryable, result.outcome_unknown) == ("TIMEOUT", True, False)
    wait_for(crib, "gate cancelled")
    assert data(crib, "probe.pid") == worker


def test_a_write_that_times_out_has_an_unknown_outcome(crib):
    data(crib, "probe.pid")
    result = crib.tools.call("probe.wait_writing", timeout=0.5)
    assert (result.error_code, result.retryable, result.outcome_unknown) == ("TIMEOUT", False, True)
    assert result.call_id
    assert count(crib, "gate started") == 1


def test_a_grpc_deadline_reaches_the_tool(crib, stub):
    data(crib, "probe.pid")
    reply = stub.CallTool(pb.CallToolRequest(tool="probe.caller"), timeout=20)
    assert '"time_remaining":' in reply.result.data_json
    assert float(reply.result.data_json.rpartition(":")[2].rstrip("}")) < 21


@pytest.mark.parametrize("streamed", [False, True])
def test_a_caller_who_goes_away_cancels_the_tool(crib, stub, streamed):
    request = pb.CallToolRequest(tool="probe.wait")
    if streamed:
        rpc = stub.StreamTool(pb.StreamToolRequest(call=request))
    else:
        rpc = stub.CallTool.func.future(request, **stub.CallTool.keywords)
    wait_for(crib, "gate started")
    rpc.cancel()
    wait_for(crib, "gate cancelled")
    assert rpc.code() is grpc.StatusCode.CANCELLED
