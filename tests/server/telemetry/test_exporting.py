import sys

import pytest

from toolcrib_server.telemetry.exporting import exporting_traces

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("env", "warning"),
    [
        ({}, ""),
        ({**ENDPOINT, "OTEL_SDK_DISABLED": "TRUE"}, ""),
        ({**ENDPOINT, "OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "must be otlp or none"),
        ({**ENDPOINT, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "http/protobuf or grpc"),
        (ENDPOINT, "toolcrib[otel]"),
    ],
)
async def test_a_gateway_that_cannot_or_need_not_export_runs_untraced(
    env, warning, monkeypatch, caplog
):
    monkeypatch.setattr("os.environ", env)
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    async with exporting_traces() as tracer:
        assert tracer is None
    assert warning in caplog.text and bool(caplog.text) == bool(warning)


async def test_a_header_that_cannot_be_read_is_reported_without_its_text(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2")
    async with exporting_traces() as tracer:
        assert tracer is not None
    assert "name=value" in caplog.text and "hunter2" not in caplog.text
