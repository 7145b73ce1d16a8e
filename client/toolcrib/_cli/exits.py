"""Exit codes."""

from enum import IntEnum

from toolcrib._protocol.errors import (
    AuthenticationError,
    InvalidRequestError,
    PermissionDeniedError,
    ToolcribError,
    UnavailableError,
)


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    REFUSED = 4
    CLOSED_PIPE = 141
    """What a shell reports for a program that SIGPIPE ended."""


class UsageError(ToolcribError):
    """The command line, or a file that it names, cannot be read. Nothing was changed or called."""


def exit_code(error: ToolcribError) -> Exit:
    if isinstance(error, UsageError | InvalidRequestError):
        return Exit.USAGE
    if isinstance(error, UnavailableError):
        return Exit.UNREACHABLE
    if isinstance(error, AuthenticationError | PermissionDeniedError):
        return Exit.REFUSED
    return Exit.FAILED
