"""Whether traces are exported, and to where. The standard OTEL_* variables say."""

import asyncio
import contextlib
import importlib
import logging
import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from toolcrib._protocol.errors import StartupError

if TYPE_CHECKING:
    from toolcrib_server.telemetry.spans import Tracer

log = logging.getLogger(__name__)

_EXPORTERS = {
    "http/protobuf": "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "grpc": "opentelemetry.exporter.otlp.proto.grpc.trace_exporter",
}


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp_setting(name: str) -> str:
    return _setting(f"EXPORTER_OTLP_TRACES_{name}") or _setting(f"EXPORTER_OTLP_{name}")


def _without_the_header(record: logging.LogRecord) -> bool:
    """The SDK quotes a header that it cannot read, and that is a credential."""
    record.msg = "A header in OTEL_EXPORTER_OTLP_HEADERS is left out. Write name=value,name=value."
    record.args = ()
    return True


def _new_tracer() -> "Tracer | None":
    exporter = _setting("TRACES_EXPORTER") or ("otlp" if _otlp_setting("ENDPOINT") else "none")
    if exporter == "none" or _setting("SDK_DISABLED") == "true":
        return None
    # Only warnings: a platform may set these variables for every program that it runs.
    protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
    if "otlp" not in map(str.strip, exporter.split(",")):
        log.warning("No traces are exported: OTEL_TRACES_EXPORTER must be otlp or none.")
        return None
    if protocol not in _EXPORTERS:
        log.warning(
            "No traces are exported: OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc."
        )
        return None
    try:
        module = importlib.import_module(_EXPORTERS[protocol])
        from toolcrib_server.telemetry.spans import Tracer
    except ImportError:
        log.warning('No traces are exported without the extra: pip install "toolcrib[otel]"')
        return None
    logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)
    try:
        return Tracer(module.OTLPSpanExporter())
    except (ValueError, OSError) as error:
        raise StartupError(f"An OTEL_* variable cannot be used: {error}") from None


@contextlib.asynccontextmanager
async def exporting_traces() -> AsyncIterator["Tracer | None"]:
    """None unless an exporter is set up. What waits at the end is sent. Raises `StartupError`."""
    tracer = _new_tracer()
    try:
        yield tracer
    finally:
        if tracer:
            await asyncio.to_thread(tracer.close)
