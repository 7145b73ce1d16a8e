"""The limits that every door applies, and what it does with a failure of its own."""

import logging
import resource
import secrets

from toolcrib import ToolcribError

log = logging.getLogger(__name__)

RECEIVE_SECONDS = 60
"""For a request's message, once its headers have come."""

HEADER_SECONDS = 10


def max_connections() -> int:
    """For each listener, so that together they leave descriptors for the store and the workers."""
    return min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3)


def internal_error(where: str, *, call_id: str = "") -> ToolcribError:
    """Log the exception being handled, and return one that gives nothing of it away."""
    reference = secrets.token_hex(4)
    fields = {"reference": reference, "call_id": call_id}
    log.exception("%s failed (reference %s)", where, reference, extra={"fields": fields})
    return ToolcribError(f"The gateway failed. Its log has the cause, under {reference}.")
