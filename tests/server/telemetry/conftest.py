import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.telemetry import COLLECTOR_KEY, METRICS_TOKEN, Collector, traced_gateway


@pytest.fixture(scope="session")
def collector():
    """An OTLP receiver over HTTP, which wants a key."""
    received = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            welcome = (self.path, self.headers["x-key"]) == ("/v1/traces", COLLECTOR_KEY)
            if welcome:
                received.requests.append(ExportTraceServiceRequest.FromString(body))
            self.send_response(200 if welcome else 403)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        received.url = f"http://127.0.0.1:{server.server_port}"
        serving = threading.Thread(target=server.serve_forever, args=(0.05,))
        serving.start()
        yield received
        server.shutdown()
        serving.join()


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
