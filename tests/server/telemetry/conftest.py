import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.telemetry import COLLECTOR_KEY, METRICS_TOKEN, Collector, traced_gateway
from tests.support.upstream import Answer, Upstream


@pytest.fixture(scope="session")
def collector():
    """An OTLP receiver over HTTP, which wants a key."""
    received = Collector()

    def receive(request):
        wanted = ("POST", "/v1/traces", COLLECTOR_KEY)
        if (request.method, request.target, request.headers["x-key"]) != wanted:
            return Answer(403, b"")
        received.requests.append(ExportTraceServiceRequest.FromString(request.body))
        return Answer(200, b"")

    with Upstream(receive) as server:
        received.url = server.url
        yield received


@pytest.fixture(scope="session")
def watched(collector):
    """A gateway with every kind of telemetry on."""
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"x-key={COLLECTOR_KEY}",
        "OTEL_BSP_SCHEDULE_DELAY": "20",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=test",
        "TOOLCRIB_METRICS_TOKEN": METRICS_TOKEN,
    }
    ours = [{"toolkit": "traced", "name": "ours"}]
    with traced_gateway(env, log_format="JSON", toolkits=ours) as started:
        yield started


@pytest.fixture
def admin(watched):
    with watched.client() as client:
        yield client
