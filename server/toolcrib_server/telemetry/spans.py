"""A call's span, and those of its tool. Imported only if traces are exported."""

import contextlib
import json
import logging
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Span, SpanContext, SpanKind, Status, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolcrib import ToolResult
from toolcrib._protocol.trace_context import MAX_TRACESTATE_CHARS, headers_of
from toolcrib._protocol.worker import MAX_SPAN_BYTES, MAX_SPANS_A_CALL
from toolcrib.v1 import worker_pb2
from toolcrib_server.call.call import Call
from toolcrib_server.telemetry.counts import known_code

_OPERATION = "execute_tool"
_CLOSE_SECONDS = 5
_MAX_TRACEPARENT_CHARS = 256
_PROPAGATOR = TraceContextTextMapPropagator()

Redact = Callable[[str], str]


class Tracer:
    def __init__(self, exporter: SpanExporter) -> None:
        # It warns of each bad `tracestate`, with which any caller could fill the log.
        logging.getLogger("opentelemetry.trace.span").setLevel(logging.ERROR)
        ours = Resource({"service.name": "toolcrib", "service.version": version("toolcrib")})
        self.resource = Resource.create().merge(ours).merge(OTELResourceDetector().detect())
        self.processor = BatchSpanProcessor(exporter)
        self._provider = TracerProvider(resource=self.resource, shutdown_on_exit=False)
        self._provider.add_span_processor(self.processor)
        self._tracer = self._provider.get_tracer("toolcrib", version("toolcrib"))

    def start(self, call: Call) -> "CallSpan":
        request, carrier = call.request, {}
        if 0 < len(request.traceparent) <= _MAX_TRACEPARENT_CHARS:
            carrier["traceparent"] = request.traceparent
            if 0 < len(request.tracestate) <= MAX_TRACESTATE_CHARS:
                carrier["tracestate"] = request.tracestate
        parent = _PROPAGATOR.extract(carrier, Context())
        return CallSpan(self, self._tracer.start_span(_OPERATION, parent, SpanKind.SERVER))

    def close(self) -> None:
        """Send what waits. A collector that is away holds up the stop for a few seconds at most."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)


class CallSpan:
    def __init__(self, tracer: Tracer, span: Span) -> None:
        self._tracer = tracer
        self._span = span
        self._context = span.get_span_context()
        self._adopted = 0

    @property
    def ids(self) -> dict[str, str]:
        own = self._context
        return {"trace_id": f"{own.trace_id:032x}", "span_id": f"{own.span_id:016x}"}

    @property
    def headers(self) -> tuple[str, str]:
        """The `traceparent` and `tracestate` of its children."""
        return headers_of(self._context)

    def sent_to(self, worker_id: str) -> None:
        self._span.add_event("sent to worker", {"toolcrib.worker.id": worker_id})

    def adopt(self, sent: worker_pb2.Span, redact: Redact) -> None:
        """Export a span of the tool's. It can land in no trace but this call's."""
        fits = self._adopted < MAX_SPANS_A_CALL and sent.ByteSize() <= MAX_SPAN_BYTES
        if not (fits and sent.span_id and self._span.is_recording()):
            return
        self._adopted += 1
        status = StatusCode.__members__.get(sent.status, StatusCode.UNSET)
        message = redact(sent.status_message) if status is StatusCode.ERROR else None
        span = ReadableSpan(
            redact(sent.name),
            self._sibling(sent.span_id),
            self._sibling(sent.parent_span_id or self._context.span_id),
            self._tracer.resource,
            _attributes(sent.attributes_json, redact),
            [
                Event(redact(e.name), _attributes(e.attributes_json, redact), e.time_unix_nano)
                for e in sent.events
            ],
            kind=SpanKind.__members__.get(sent.kind, SpanKind.INTERNAL),
            status=Status(status, message),
            start_time=sent.start_time_unix_nano,
            end_time=sent.end_time_unix_nano,
            instrumentation_scope=InstrumentationScope(redact(sent.instrumentation_scope)),
        )
        self._tracer.processor.on_end(span)

    def end(self, call: Call, result: ToolResult) -> None:
        span = self._span
        if not span.is_recording():
            return
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": _OPERATION,
            "gen_ai.tool.call.id": call.id,
            "toolcrib.role": call.caller.role.name,
            "toolcrib.run.id": call.request.run_id,
            "toolcrib.replayed": result.replayed,
            "toolcrib.outcome_unknown": result.outcome_unknown,
        }
        if target := call.target:  # A name that resolved to nothing is just the caller's text.
            span.update_name(f"{_OPERATION} {target.path}")
            attributes["gen_ai.tool.name"] = target.path
            attributes["toolcrib.toolkit"] = target.entry.configuration.toolkit
            attributes["toolcrib.side_effects"] = str(target.tool.side_effects)
        if not result.success:  # Without the message, which may quote arguments.
            attributes["error.type"] = known_code(result)
            span.set_status(StatusCode.ERROR)
        span.set_attributes({name: value for name, value in attributes.items() if value})
        span.end()

    def _sibling(self, span_id: int) -> SpanContext:
        own = self._context
        return SpanContext(own.trace_id, span_id, False, own.trace_flags, own.trace_state)


def _attributes(text: str, redact: Redact) -> dict[str, Any]:
    """Only what OTLP can hold, since one bad value could cost other calls their batch."""

    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return redact(value).encode(errors="backslashreplace").decode()
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            return str(value)
        return value if isinstance(value, int | float) else clean(json.dumps(value))

    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text), dict):
            return {
                clean(name): list(map(clean, value)) if isinstance(value, list) else clean(value)
                for name, value in found.items()
            }
    return {}
