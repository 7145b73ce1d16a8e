"""The Toolcrib client. The names listed here are the public ones."""

from toolcrib._errors import (
    AuthenticationError,
    InvalidRequestError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    SessionExpiredError,
    ToolCallError,
    ToolcribError,
    UnavailableError,
)
from toolcrib._models import (
    ConfigureResult,
    Content,
    ErrorCode,
    Parameter,
    Problem,
    ToolDefinition,
    ToolEvent,
    ToolkitDefinition,
    ToolResult,
    WorkerInfo,
)

__all__ = [
    "AuthenticationError",
    "ConfigureResult",
    "Content",
    "ErrorCode",
    "InvalidRequestError",
    "LimitError",
    "NotFoundError",
    "Parameter",
    "PermissionDeniedError",
    "Problem",
    "SessionExpiredError",
    "ToolCallError",
    "ToolDefinition",
    "ToolEvent",
    "ToolResult",
    "ToolcribError",
    "ToolkitDefinition",
    "UnavailableError",
    "WorkerInfo",
]
