"""Failures as JSON-RPC errors, each with its HTTP status."""

from typing import Any, Self

from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS, InboundLadderRejection
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST

from toolcrib import (
    AuthenticationError,
    InvalidRequestError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    ToolcribError,
    UnavailableError,
)

# Not found is never 404 here, which would tell a client that its MCP session has ended.
_KINDS: list[tuple[type[ToolcribError], int, int]] = [
    (AuthenticationError, INVALID_REQUEST, 401),
    (PermissionDeniedError, INVALID_REQUEST, 403),
    (InvalidRequestError, INVALID_PARAMS, 200),
    (NotFoundError, INVALID_PARAMS, 200),
    (LimitError, INVALID_REQUEST, 429),
    (UnavailableError, INTERNAL_ERROR, 503),
    (ToolcribError, INTERNAL_ERROR, 500),
]


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None, *, status: int = 0) -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message} | ({} if data is None else {"data": data})
        self.status = status or ERROR_CODE_HTTP_STATUS.get(code, 200)

    @classmethod
    def of(cls, error: ToolcribError) -> Self:
        code, status = next((c, s) for kind, c, s in _KINDS if isinstance(error, kind))
        return cls(code, str(error), {"reason": error.reason}, status=status)

    @classmethod
    def rejecting(cls, rejection: InboundLadderRejection) -> Self:
        return cls(rejection.code, rejection.message, rejection.data)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that one can come back from another process."""
        return type(self), (self.body["code"], str(self)), self.__dict__
