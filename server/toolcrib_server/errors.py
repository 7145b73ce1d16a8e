"""The gateway's own two failures: it cannot start, or it will not finish a call."""

from toolcrib import ErrorCode, ToolcribError, ToolResult


class StartupError(ToolcribError):
    """Something that the operator must fix before the gateway can serve."""


class Refusal(Exception):
    """Ends a call with a result that a model can act on."""

    def __init__(self, code: ErrorCode, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.result = ToolResult(success=False, error_code=code, error=message, retryable=retryable)
