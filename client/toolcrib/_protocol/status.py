"""Exceptions to gRPC statuses and back."""

from contextlib import suppress

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from toolcrib._protocol.errors import (
    AuthenticationError,
    InvalidRequestError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    SessionExpiredError,
    ToolcribError,
    UnavailableError,
)

_DOMAIN = "toolcrib"
_DETAILS_KEY = "grpc-status-details-bin"
_STATUS_DETAILS = 3
_ANY_TYPE_URL, _ANY_VALUE = 1, 2
_INFO_REASON, _INFO_DOMAIN = 1, 2

_MAX_MESSAGE_BYTES = 1500
"""A status travels in metadata, twice and once percent-encoded, and metadata may hold 8 KiB."""

_CODES: dict[type[ToolcribError], grpc.StatusCode] = {
    AuthenticationError: grpc.StatusCode.UNAUTHENTICATED,
    PermissionDeniedError: grpc.StatusCode.PERMISSION_DENIED,
    SessionExpiredError: grpc.StatusCode.NOT_FOUND,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    InvalidRequestError: grpc.StatusCode.INVALID_ARGUMENT,
    LimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    UnavailableError: grpc.StatusCode.UNAVAILABLE,
}
_BY_REASON = {kind.reason: kind for kind in _CODES}
_BY_CODE = {code: kind for kind, code in _CODES.items()} | {
    grpc.StatusCode.DEADLINE_EXCEEDED: UnavailableError,
    grpc.StatusCode.CANCELLED: UnavailableError,
}


def to_status(error: ToolcribError) -> grpc.Status:
    """The status that tells a caller in any language about `error`."""
    # Only a gateway sends a status, and the client is installed without these.
    from google.rpc import error_details_pb2, status_pb2
    from grpc_status import rpc_status

    known = _BY_REASON.get(error.reason)
    code = _CODES[known] if known else grpc.StatusCode.INTERNAL
    message = str(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain=_DOMAIN))
    return rpc_status.to_status(status)


def reason_of(error: grpc.RpcError) -> str | None:
    """The gateway's reason for a failed RPC, or None if the failure did not come from it."""
    for key, value in error.trailing_metadata() or ():  # type: ignore[misc]
        if key == _DETAILS_KEY:  # type: ignore[has-type]
            return _reason_in(value)  # type: ignore[has-type]
    return None


def _reason_in(status: bytes) -> str | None:
    """Read a `google.rpc.Status` by field number, which needs no googleapis-common-protos."""
    with suppress(DecodeError):
        for detail in _field(status, _STATUS_DETAILS):
            if _last(detail, _ANY_TYPE_URL).endswith(b"/google.rpc.ErrorInfo"):
                info = _last(detail, _ANY_VALUE)
                if _last(info, _INFO_DOMAIN) == _DOMAIN.encode():
                    return _last(info, _INFO_REASON).decode(errors="replace")
    return None


def _field(message: bytes, number: int) -> list[bytes]:
    """The values of a string or message field."""
    unknown = UnknownFieldSet(Empty.FromString(message))
    fields = (unknown[at] for at in range(len(unknown)))
    return [f.data for f in fields if f.field_number == number and isinstance(f.data, bytes)]


def _last(message: bytes, number: int) -> bytes:
    return (_field(message, number) or [b""])[-1]


def from_reason(reason: str, message: str) -> ToolcribError:
    """The exception for one of the gateway's reasons."""
    return _BY_REASON.get(reason, ToolcribError)(message)


def from_rpc_error(error: grpc.RpcError) -> ToolcribError:
    """The exception for a failed RPC, whether the gateway or the transport failed it."""
    message = error.details() or error.code().name
    if reason := reason_of(error):
        return from_reason(reason, message)
    return _BY_CODE.get(error.code(), ToolcribError)(message)
