"""W3C Trace Context, for programs that use OpenTelemetry. This never imports it."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

API_MODULE = "opentelemetry.trace"

MAX_TRACESTATE_CHARS = 512


def headers_of(context: "SpanContext") -> tuple[str, str]:
    """A span's `traceparent` and `tracestate`."""
    parent = f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"
    state = context.trace_state.to_header()
    return parent, state if len(state) <= MAX_TRACESTATE_CHARS else ""


def current_headers() -> tuple[str, str] | None:
    """Those of the program's current span, if it has one."""
    api = sys.modules.get(API_MODULE)
    # Another thread may be halfway through importing it.
    if api is None or (current := getattr(api, "get_current_span", None)) is None:
        return None
    context = current().get_span_context()
    return headers_of(context) if context.is_valid else None
