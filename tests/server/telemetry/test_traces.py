import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.trace import TracerProvider

from tests.support.telemetry import COLLECTOR_KEY, Collector, attributes, json_log, traced_gateway
from toolcrib import AsyncClient
from toolcrib._protocol.worker import MAX_SPANS_A_CALL, bearer
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub

app = TracerProvider(shutdown_on_exit=False).get_tracer("app")


def parent_of(span):
    return f"00-{span.trace_id.hex()}-{span.parent_span_id.hex()}-01"


def header_of(span):
    context = span.get_span_context()
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-01"


def new_parent(flags="01"):
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-{flags}"


@pytest.fixture
def call_with(watched):
    """Calls over plain gRPC, with this metadata."""
    with grpc.insecure_channel(watched.address) as channel:

        def call(**headers):
            metadata = (*bearer(watched.admin_key), *headers.items())
            request = pb.CallToolRequest(tool="ours.nest")
            return GatewayServiceStub(channel).CallTool(request, metadata=metadata).result

        yield call


def test_a_trace_runs_from_the_client_into_the_tool(admin, collector):
    with app.start_as_current_span("turn") as turn:
        result = admin.tools.call("ours.nest", {"text": "private words"})

    span = collector.span_of(result.call_id)
    assert (span.name, span.kind) == ("execute_tool ours.nest", Span.SPAN_KIND_SERVER)
    assert parent_of(span) == header_of(turn)
    (outer,) = collector.children(span)
    (inner,) = collector.children(outer)
    assert (outer.name, outer.kind, inner.name) == ("outer", Span.SPAN_KIND_CLIENT, "inner")
    assert inner.trace_id == outer.trace_id == span.trace_id
    assert span.start_time_unix_nano < outer.start_time_unix_nano < outer.end_time_unix_nano
    assert (attributes(outer)["rows"], attributes(outer)["huge"]) == (3, str(2**70))
    assert [(e.name, attributes(e)) for e in inner.events] == [("hit", {"cached": True})]
    assert "private words" not in str(collector.requests)
    resource = attributes(collector.requests[0].resource_spans[0].resource)
    assert resource["service.name"] == "toolcrib"
    assert resource["deployment.environment.name"] == "test"


async def test_calls_that_share_a_stream_each_keep_their_own_trace(watched, collector):
    async def call(client):
        with app.start_as_current_span("turn") as turn:
            return header_of(turn), await client.tools.call("ours.nest")

    async with AsyncClient(watched.address, key=watched.admin_key) as client:
        calls = await asyncio.gather(*(call(client) for _ in range(12)))

    for parent, result in calls:
        span = collector.span_of(result.call_id)
        assert parent_of(span) == parent
        assert [child.trace_id for child in collector.children(span)] == [span.trace_id]


def test_a_streamed_call_is_traced(admin, collector):
    with app.start_as_current_span("turn") as turn, admin.tools.stream("ours.nest") as events:
        list(events)
    assert parent_of(collector.span_of(events.result.call_id)) == header_of(turn)


def test_grpc_metadata_names_the_parent(call_with, collector):
    parent = new_parent()
    span = collector.span_of(call_with(traceparent=parent, tracestate="acme=1").call_id)
    assert (parent_of(span), span.trace_state) == (parent, "acme=1")


@pytest.mark.parametrize("parent", ["nonsense", f"00-{'0' * 32}-{'0' * 16}-01", "0" * 3000])
def test_a_bad_traceparent_starts_a_new_trace(call_with, collector, parent):
    result = call_with(traceparent=parent)
    assert result.success
    assert not collector.span_of(result.call_id).parent_span_id


def test_a_trace_that_the_caller_does_not_sample_is_not_exported(call_with, collector):
    parent = new_parent("00")
    assert call_with(traceparent=parent).success
    collector.span_of(call_with().call_id)
    assert not [span for span in collector.spans if span.trace_id.hex() in parent]


@pytest.mark.slow
@pytest.mark.parametrize("in_meta", [True, False])
def test_an_mcp_client_names_the_parent_in_meta_or_in_a_header(watched, collector, in_meta):
    header, own = new_parent(), new_parent()
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        **({"traceparent": own} if in_meta else {}),
    }
    params = {"name": "ours__nest", "_meta": meta}
    reply = httpx2.post(
        f"{watched.http_url}/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
        headers={
            "authorization": f"Bearer {watched.admin_key}",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": "2026-07-28",
            "mcp-method": "tools/call",
            "mcp-name": params["name"],
            "traceparent": header,
        },
        timeout=60,
    )
    (call_id,) = (v["call_id"] for v in reply.json()["result"]["_meta"].values() if "call_id" in v)
    span = collector.span_of(call_id)
    assert (span.name, parent_of(span)) == ("execute_tool ours.nest", own if in_meta else header)


def test_a_failure_is_traced_and_logged_without_its_secret(watched, admin, collector):
    admin.toolkits.configure("traced", {"token": "hunter2-hunter2"}, name="mine")
    result = admin.tools.call("mine.leak")

    span = collector.span_of(result.call_id)
    assert (span.status.code, span.status.message) == (Status.STATUS_CODE_ERROR, "")
    assert attributes(span)["error.type"] == "TOOL_ERROR"
    (child,) = collector.children(span)
    assert (child.name, attributes(child)) == ("GET [redacted]", {"url": "/?key=[redacted]"})
    assert "[redacted] was refused" in child.status.message
    entry = json_log(watched, call_id=result.call_id, outcome="TOOL_ERROR")
    assert entry["trace_id"] == span.trace_id.hex()
    assert "hunter2" not in str(collector.requests) + watched.log


def test_a_name_that_is_no_tool_stays_out_of_the_span(admin, collector):
    span = collector.span_of(admin.tools.call("my private typo").call_id)
    assert (span.name, attributes(span)["error.type"]) == ("execute_tool", "UNKNOWN_TOOL")
    assert "typo" not in str(span)


def test_a_worker_knows_nothing_of_the_collector(admin):
    variables = admin.tools.call("ours.environment").data
    assert "PATH" in variables
    assert "OTEL_" not in str(variables) and COLLECTOR_KEY not in str(variables)


def test_a_tool_cannot_flood_the_collector(admin, collector):
    result = admin.tools.call("ours.flood", {"count": MAX_SPANS_A_CALL + 50})
    assert len(collector.children(collector.span_of(result.call_id))) == MAX_SPANS_A_CALL


@pytest.mark.slow
def test_spans_go_over_grpc_too_and_are_sent_before_a_stop():
    received = Collector()

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.requests.append(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
        "OTEL_SERVICE_NAME": "crib-eu",
    }
    server.start()
    try:
        with traced_gateway(env) as gateway, gateway.client() as client:
            client.tools.call("nest")
    finally:
        server.stop(0).wait()
    assert sorted(s.name for s in received.spans) == ["execute_tool traced.nest", "inner", "outer"]
    assert attributes(received.requests[0].resource_spans[0].resource)["service.name"] == "crib-eu"
