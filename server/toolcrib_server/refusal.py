"""How a step of the pipeline ends a call."""

from toolcrib import ErrorCode, ToolResult


class Refusal(Exception):
    """Ends a call with a result that a model can act on."""

    def __init__(self, code: ErrorCode, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.result = ToolResult(success=False, error_code=code, error=message, retryable=retryable)
