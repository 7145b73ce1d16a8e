import json
import queue
import re
import urllib.request

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.support.probing import data, raw_channel, wait_for
from toolcrib._protocol.status import reason_of
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import admin_pb2, library_pb2, worker_pb2
from toolcrib.v1 import gateway_pb2 as pb

SERVICES = [
    f"{proto.DESCRIPTOR.package}.{name}"
    for proto in (pb, admin_pb2, library_pb2)
    for name in proto.DESCRIPTOR.services_by_name
]


def failure_of(channel, path, metadata=None, request=b""):
    with pytest.raises(grpc.RpcError) as caught:
        list(channel.stream_stream(path)(iter([request]), metadata=metadata, timeout=30))
    return caught.value


@pytest.mark.parametrize("metadata", [None, bearer("tc_wrong"), (("authorization", "Basic x"),)])
def test_every_rpc_but_health_needs_a_key(gateway, metadata):
    services = map(descriptor_pool.Default().FindServiceByName, SERVICES)
    paths = [f"/{service.full_name}/{rpc.name}" for service in services for rpc in service.methods]
    for version in ("v1", "v1alpha"):
        paths.append(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")
    with raw_channel(gateway.address) as channel:
        for path in paths:
            error = failure_of(channel, path, metadata)
            assert (error.code(), reason_of(error)) == (grpc.StatusCode.UNAUTHENTICATED, "BAD_KEY")
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING


@pytest.mark.parametrize(
    ("rpc", "request_"),
    [
        ("ListTools", pb.ListToolsRequest(tags=[""] * 20_001)),
        ("OpenSession", pb.OpenSessionRequest(toolkits=[{"tools": [""] * 10_000}] * 2)),
        ("CallTools", pb.CallToolsRequest(cancel_call_ids=[""] * 5001)),
    ],
    ids=["a list", "lists in a list", "a stream's message"],
)
def test_long_lists_are_refused_before_their_items_are_read(gateway, key, rpc, request_):
    with raw_channel(gateway.address) as channel:
        path = f"/{SERVICES[0]}/{rpc}"
        error = failure_of(channel, path, bearer(key), request_.SerializeToString())
    assert re.search("20,000 items|5,000 calls", error.details())


def test_the_worker_service_is_not_on_the_public_port(gateway, key):
    path = f"/{worker_pb2.DESCRIPTOR.package}.WorkerService/Host"
    with raw_channel(gateway.address) as channel:
        assert failure_of(channel, path, bearer(key)).code() is grpc.StatusCode.UNIMPLEMENTED


def test_reflection_lists_the_services(gateway, key):
    with raw_channel(gateway.address) as channel:
        (reply,) = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
            iter([reflection_pb2.ServerReflectionRequest(list_services="")]), metadata=bearer(key)
        )
    assert set(SERVICES) < {service.name for service in reply.list_services_response.service}


def test_bytes_that_are_no_request_get_a_clear_status(gateway, key):
    with raw_channel(gateway.address) as channel:
        error = failure_of(channel, f"/{SERVICES[0]}/CallTool", bearer(key), b"\xff\xff\xff")
    assert reason_of(error) == "INVALID_REQUEST"
    assert "CallToolRequest" in error.details()


def test_a_message_past_the_limit_is_refused_and_the_gateway_serves_on(gateway, key, crib):
    with raw_channel(gateway.address, ("grpc.max_send_message_length", -1)) as channel:
        error = failure_of(channel, f"/{SERVICES[0]}/CallTool", bearer(key), bytes(21 * 2**20))
    assert error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert data(crib, "probe.add", {"a": 1, "b": 1}) == 2


def test_a_generated_client_needs_no_set_up_call(stub):
    settings = pb.ConfigureToolkitRequest(toolkit="locker", config_json='{"token": "abc"}')
    assert stub.ConfigureToolkit(settings).status == "ok"
    result = stub.CallTool(pb.CallToolRequest(tool="peek")).result
    assert (result.success, json.loads(result.data_json)["token"]) == (True, "abc")


def test_lists_are_paged(stub):
    everything = [tool.path for tool in stub.ListTools(pb.ListToolsRequest(page_size=1000)).tools]
    request, paged = pb.ListToolsRequest(page_size=7), []
    while True:
        reply = stub.ListTools(request)
        assert len(reply.tools) <= 7
        paged += [tool.path for tool in reply.tools]
        if not reply.next_page_token:
            break
        request.page_token = reply.next_page_token
    assert paged == everything
    with pytest.raises(grpc.RpcError, match="page_token"):
        stub.ListTools(pb.ListToolsRequest(page_token="-1"))


@pytest.fixture
def pipelined(stub):
    requests = queue.Queue()
    yield requests.put, stub.CallTools(iter(requests.get, None))
    requests.put(None)


def call(call_id, tool, **fields):
    return pb.CallToolRequest(call_id=call_id, tool=tool, **fields)


def test_pipelined_calls_finish_and_fail_apart(crib, pipelined):
    send, answers = pipelined
    send(pb.CallToolsRequest(calls=[call("slow", "probe.wait"), call("quick", "probe.pid")]))
    assert [result.call_id for result in next(answers).results] == ["quick"]
    send(pb.CallToolsRequest(calls=[call("lost", "probe.pid", session_id="s_none")]))
    assert [(r.call_id, r.reason) for r in next(answers).refusals] == [("lost", "SESSION_EXPIRED")]
    wait_for(crib, "gate started")
    send(pb.CallToolsRequest(cancel_call_ids=["slow", "quick"]))
    send(None)
    rest = [(r.call_id, r.error_code) for answer in answers for r in answer.results]
    assert rest == [("slow", "CANCELLED")]


def test_a_call_cancelled_in_its_own_message_never_runs(crib, pipelined):
    send, answers = pipelined
    send(pb.CallToolsRequest(calls=[call("a", "probe.wait_writing")], cancel_call_ids=["a"]))
    (result,) = next(answers).results
    assert (result.error_code, result.outcome_unknown) == ("CANCELLED", False)
    assert data(crib, "probe.counts") == {}


def test_a_pipelined_call_needs_an_id_of_its_own(pipelined):
    send, answers = pipelined
    send(pb.CallToolsRequest(calls=[call("same", "probe.wait"), call("same", "probe.wait")]))
    with pytest.raises(grpc.RpcError, match="needs a call_id"):
        list(answers)


def test_a_fault_during_the_first_answer_still_ends_the_stream(stub):
    refused, nameless = call("a", "probe.pid", run_id="!"), call("", "probe.pid")
    for _ in range(10):  # Most rounds meet the write.
        messages = (pb.CallToolsRequest(calls=[each]) for each in (refused, nameless))
        with pytest.raises(grpc.RpcError, match="needs a call_id"):
            list(stub.CallTools(messages, timeout=30))


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_the_http_port_answers_probes(gateway, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(gateway.http_url + path) as reply:
        assert reply.status == 200
