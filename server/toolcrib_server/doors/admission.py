"""What every door does with a request's credentials, and with a failure of its own."""

import logging
import resource
import secrets
from urllib.parse import unquote

from toolcrib import InvalidRequestError, ToolcribError
from toolcrib._protocol.worker import AS_USER_HEADER

log = logging.getLogger(__name__)

RECEIVE_SECONDS = 60
"""For a request's message, once its headers have come."""

HEADER_SECONDS = 10


def max_connections() -> int:
    """For each listener, so that together they leave descriptors for the store and the workers."""
    return min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3)


def end_user_id(header: str) -> str:
    try:
        return unquote(header, errors="strict")  # Replacing bytes would make two ids one.
    except UnicodeDecodeError:
        raise InvalidRequestError(f"{AS_USER_HEADER} must be percent-encoded UTF-8.") from None


def internal_error(where: str, *, call_id: str = "") -> ToolcribError:
    """Log the exception being handled, and return one that gives nothing of it away."""
    reference = secrets.token_hex(4)
    fields = {"reference": reference, "call_id": call_id}
    log.exception("%s failed (reference %s)", where, reference, extra={"fields": fields})
    return ToolcribError(f"The gateway failed. Its log has the cause, under {reference}.")
