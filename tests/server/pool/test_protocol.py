"""Workers and hosts that break the rules of worker.proto."""

import pytest
from grpc import StatusCode

from tests.server.pool.by_hand import Host, Worker, plugin
from tests.support.probing import data, in_background, worker_address
from toolcrib.v1 import types_pb2
from toolcrib.v1 import worker_pb2 as pb


def chunk(number, size):
    event = types_pb2.ToolEvent(kind=types_pb2.EVENT_KIND_CHUNK, data_json=f'"{"x" * size}"')
    return pb.WorkerFrame(call=number, event=event)


def assert_expelled(host, worker, calling, why):
    code, message = worker.ending()
    assert (code, why in message) == (StatusCode.INVALID_ARGUMENT, True)
    assert host.obey_stop() == pb.StopWorker(worker_id=worker.id, grace_ms=0)
    assert why in calling.result().error


def test_a_token_opens_one_stream_of_its_own_kind(bare, ana, host):
    calling = in_background(data, ana, "kit.read")
    worker = host.worker()
    assert Worker(host.stub, worker.order).ending()[0] is StatusCode.UNAUTHENTICATED
    for token in (host.token, bare.admin_key, ""):
        stranger = Worker(host.stub, pb.StartWorker(token=token))
        assert stranger.ending()[0] is StatusCode.UNAUTHENTICATED
    for token in (worker.order.token, bare.admin_key, ""):
        with Host(worker_address(bare), token) as stranger:
            assert stranger.ending()[0] is StatusCode.UNAUTHENTICATED
    worker.answer(worker.next_call())
    assert calling.result() == 1


def test_a_worker_cannot_answer_anothers_call(bare, ana, host):
    with bare.client(bare.add_user("victim")) as bo:
        first = in_background(data, bo, "kit.read")
        honest = host.worker()
        honest.answer(honest.next_call())
        first.result()
        second = in_background(data, bo, "kit.read")
        number = honest.next_call()
        calling = in_background(ana.tools.call, "kit.read")
        rogue = host.worker()
        assert rogue.next_call() != number
        rogue.answer(number, '"forged"')
        assert_expelled(host, rogue, calling, f"answered call {number}, which it is not running")
        honest.answer(number, '"true"')
        assert second.result() == "true"


def test_a_call_ends_with_its_first_answer(ana, host):
    calling = in_background(data, ana, "kit.write")
    worker = host.worker()
    number = worker.next_call()
    worker.answer(number, "1")
    worker.answer(number, "2")
    assert calling.result() == 1
    assert worker.ending()[0] is StatusCode.INVALID_ARGUMENT


def test_one_event_may_overdraw_credit_but_no_second(ana, host):
    events = []
    calling = in_background(ana.tools.call, "kit.read", on_event=events.append)
    worker = host.worker()
    number = worker.next_call()
    worker.send(chunk(number, 300_000), chunk(number, 1))
    assert_expelled(host, worker, calling, "without credit")
    assert (calling.result().error_code, len(events)) == ("WORKER_CRASHED", 1)


def test_a_tool_list_with_an_illegal_name_is_refused(ana, host):
    calling = in_background(ana.tools.call, "kit.read")
    worker = host.connect()
    worker.send(pb.WorkerFrame(tools=pb.ToolList(tools=[types_pb2.ToolDefinition(name="../x")])))
    assert_expelled(host, worker, calling, "its tool list was refused")


def test_a_fault_during_the_gateways_first_write_still_ends_the_stream(ana, host):
    calling = in_background(ana.tools.call, "kit.read")
    worker = host.connect(with_hello=[chunk(7, 1)])
    assert_expelled(host, worker, calling, "which it is not running")


def test_another_version_is_refused_naming_both(bare, ana, host):
    why = "it speaks version 2, and the gateway speaks version 1"
    calling = in_background(ana.tools.call, "kit.read")
    worker = host.connect(version=2)
    assert_expelled(host, worker, calling, why)
    assert worker.unread("configure") == []
    with Host(worker_address(bare), host.token, version=2) as newer:
        assert why in newer.ending()[1]


@pytest.mark.parametrize("code", ["APPROVAL_REQUIRED", "X" * 1000, ""], ids=len)
def test_a_worker_cannot_speak_for_the_gateway(ana, host, code):
    calling = in_background(ana.tools.call, "kit.read")
    worker = host.worker()
    worker.send(pb.WorkerFrame())  # A frame of an unknown kind is skipped.
    worker.answer(
        worker.next_call(), success=False, error_code=code, approval_id="a", tool_name="b"
    )
    result = calling.result()
    assert (result.error_code, result.approval_id, result.tool_name) == (
        "TOOL_ERROR",
        None,
        "kit.read",
    )


def test_an_endless_list_of_plugins_ends_the_stream(host):
    host.register(*[plugin()] * 1001)
    assert "past the size limit" in host.ending()[1]
