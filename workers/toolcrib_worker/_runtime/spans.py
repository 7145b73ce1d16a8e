"""Putting a tool's OpenTelemetry spans under its call's, and sending them to the gateway.

Imported at the first traced call of a plugin that has itself imported the API.
"""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolcrib.v1 import worker_pb2
from toolcrib_worker._sdk.invoke import sendable

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

Send = Callable[[worker_pb2.Span], None]

_MAX_VALUE_CHARS = 16_000
_PROPAGATOR = TraceContextTextMapPropagator()

_call: ContextVar[tuple[int, Send]] = ContextVar("traced_call")
"""The id of the running call's trace, and its way to the gateway."""


@contextlib.contextmanager
def within(traceparent: str, tracestate: str, send: Send) -> Iterator[None]:
    """Make the gateway's span the current one. It is for a call's own task."""
    _provide()
    parent = _PROPAGATOR.extract({"traceparent": traceparent, "tracestate": tracestate})
    _call.set((trace.get_current_span(parent).get_span_context().trace_id, send))
    token = context.attach(parent)
    try:
        yield
    finally:
        context.detach(token)


@functools.cache
def _provide() -> None:
    """A plugin with a provider of its own keeps it, and one without the SDK records nothing."""
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return
    try:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling
    except ImportError:
        return

    class ToGateway(SpanProcessor):
        def on_end(self, span: "ReadableSpan") -> None:
            trace_id, send = _call.get((0, None))
            if send and span.context and span.context.trace_id == trace_id:
                send(_encode(span))

    sampler = sampling.ParentBased(sampling.ALWAYS_OFF)
    provider = TracerProvider(sampler, Resource.get_empty(), shutdown_on_exit=False)
    provider.add_span_processor(ToGateway())
    trace.set_tracer_provider(provider)


def _encode(span: "ReadableSpan") -> worker_pb2.Span:
    scope = span.instrumentation_scope
    return worker_pb2.Span(
        name=sendable(str(span.name)),
        span_id=span.context.span_id if span.context else 0,
        parent_span_id=span.parent.span_id if span.parent else 0,
        kind=span.kind.name,
        start_time_unix_nano=int(span.start_time or 0),
        end_time_unix_nano=int(span.end_time or 0),
        attributes_json=_attributes(span.attributes),
        status=span.status.status_code.name,
        status_message=sendable(span.status.description or ""),
        instrumentation_scope=sendable(scope.name if scope else ""),
        events=[
            worker_pb2.SpanEvent(
                name=sendable(str(event.name)),
                time_unix_nano=int(event.timestamp),
                attributes_json=_attributes(event.attributes),
            )
            for event in span.events
        ],
    )


def _attributes(attributes: Any) -> str:
    return json.dumps({name: _short(v) for name, v in (attributes or {}).items()}, default=repr)


def _short(value: Any) -> Any:
    """A long text is left out whole: a cut through a secret would keep it from being found."""
    return "[too long]" if isinstance(value, str) and len(value) > _MAX_VALUE_CHARS else value
