"""A call's line in the log. Its arguments and its error's text are for the audit log alone."""

import logging

from toolcrib import ToolResult
from toolcrib_server.call.call import Call

log = logging.getLogger(__name__)


def log_call(call: Call, result: ToolResult) -> None:
    tool = call.target.path if call.target else ""
    outcome = "ok" if result.success else str(result.error_code)
    fields = {
        "call_id": call.id,
        "run_id": call.request.run_id,
        "user": call.caller.name,
        "tool": tool,
        "outcome": outcome,
        "outcome_unknown": result.outcome_unknown,
        "duration_ms": result.duration_ms,
        **(call.span.ids if call.span else {}),
    }
    log.log(
        logging.INFO if result.success else logging.WARNING,
        "Call %s of %s by %s: %s in %.1f ms",
        *(call.id, tool or "no tool", call.caller.name, outcome, result.duration_ms),
        extra={"fields": fields},
    )
