from tests.support.probing import data, in_background, is_gone, raw_channel, wait_for, worker_with
from tests.support.waiting import eventually
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2, gateway_pb2_grpc


def test_a_spinning_thread_times_out_and_its_worker_drains_before_it_is_killed(tight_user):
    crib = tight_user()
    old = data(crib, "probe.pid")
    patient = in_background(crib.tools.call, "probe.wait_writing")
    wait_for(crib, "gate started")
    assert crib.tools.call("probe.spin", timeout=0.2).error_code == "TIMEOUT"
    eventually(lambda: data(crib, "probe.pid") != old)
    draining = worker_with(crib, old)
    assert (draining.state, patient.done()) == ("draining", False)
    crib.admin.restart_worker(draining.id, force=True)
    assert "was restarted by an admin" in patient.result().error
    eventually(lambda: is_gone(old))


def test_a_blocked_loop_times_out_and_costs_no_other_read(tight_user):
    crib = tight_user()
    old = data(crib, "probe.pid")
    caught = in_background(data, crib, "probe.wait")
    wait_for(crib, "gate started")
    result = crib.tools.call("probe.block_loop", {"seconds": 600}, timeout=0.2)
    assert result.error_code == "TIMEOUT"
    new = data(crib, "probe.pid")
    data(crib, "probe.release")
    assert caught.result() == new != old
    eventually(lambda: is_gone(old))


def test_a_sleeping_thread_holds_up_no_other_call(crib):
    with crib.tools.stream("probe.sleep_in_thread", {"seconds": 600}):
        wait_for(crib, "sleeping")
        assert data(crib, "probe.add", {"a": 1, "b": 2}) == 3


def test_a_silent_call_outlasts_many_keepalive_pings(gateway, key):
    """By default a gRPC server hangs up at the fourth idle ping. A client sends one a second."""
    eager = [("grpc.keepalive_time_ms", 100)]
    request = gateway_pb2.CallToolRequest(
        tool="probe.sleep_in_thread", arguments_json='{"seconds": 5.5}'
    )
    with raw_channel(gateway.address, *eager) as channel:
        reply = gateway_pb2_grpc.GatewayServiceStub(channel).CallTool(request, metadata=bearer(key))
    assert reply.result.success
