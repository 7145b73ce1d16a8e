"""Exceptions. A failure that a model can act on is a `ToolResult`, not one of these."""

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from toolcrib._protocol.models import ToolResult


class ToolcribError(Exception):
    """The root of every exception that Toolcrib raises."""

    reason: ClassVar[str] = "INTERNAL"
    """The stable reason that the gateway sends beside its gRPC status."""


class AuthenticationError(ToolcribError):
    """The key is missing, unknown, expired or revoked."""

    reason = "BAD_KEY"


class PermissionDeniedError(ToolcribError):
    """The caller's role does not allow the request."""

    reason = "PERMISSION_DENIED"


class NotFoundError(ToolcribError):
    """There is nothing by that name, or it is somebody else's."""

    reason = "NOT_FOUND"


class SessionExpiredError(NotFoundError):
    """The session was closed, went unused for too long, or was never the caller's."""

    reason = "SESSION_EXPIRED"


class InvalidRequestError(ToolcribError):
    """The request is malformed."""

    reason = "INVALID_REQUEST"


class LimitError(ToolcribError):
    """The request is past a documented limit."""

    reason = "LIMIT_REACHED"


class UnavailableError(ToolcribError):
    """The gateway cannot be reached, or cannot serve just now."""

    reason = "UNAVAILABLE"

    def __init__(self, message: str, *, call_id: str = "", outcome_unknown: bool = False) -> None:
        super().__init__(message)
        self.call_id = call_id
        """The tool call that was cut short, if it was one."""
        self.outcome_unknown = outcome_unknown
        """Whether that call may have run, so that a write must not be sent again blindly."""

    @property
    def retryable(self) -> bool:
        """Whether the request is safe to send again."""
        return not self.outcome_unknown


class StartupError(ToolcribError):
    """Something that the operator must fix before a gateway or a worker host can serve."""


class ToolCallError(ToolcribError):
    """A failed result, raised by `ToolResult.raise_for_error`."""

    def __init__(self, result: "ToolResult") -> None:
        super().__init__(result)
        self.result = result
        self.error_code = result.error_code

    def __str__(self) -> str:
        return f"{self.result.tool_name}: {self.error_code}: {self.result.error}"
