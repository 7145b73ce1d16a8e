"""Failures, in words that a model can act on."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from toolcrib_worker import ToolError

_CAUSES = {
    errno.ENOENT: "does not exist. List its folder to see what does",
    errno.ENOTDIR: "is, or passes through, something that is not a folder. Check the path",
    errno.EISDIR: "is a folder. Name a file, or list the folder",
    errno.EEXIST: 'exists already. Choose another path, or set mode to "overwrite" or "append"',
    errno.ENOTEMPTY: "is a folder that is not empty. Set recursive to delete it with its contents",
    errno.ELOOP: "passes through too many links, or one that changed during the call",
    errno.ENAMETOOLONG: "has a name that is too long. Most systems allow 255 bytes",
}


def shown(name: str) -> str:
    r"""A name as JSON can hold it: a byte that is not UTF-8 becomes `\xe9`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def quoted(text: str) -> str:
    return json.dumps(text if len(text) <= 300 else text[:300] + "...", ensure_ascii=False)


def invalid(message: str) -> ToolError:
    return ToolError(message, code="INVALID_ARGUMENTS")


def system_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Report the system's errors by the caller's path, and never by the server's."""
    try:
        yield
    except OSError as error:
        cause = _CAUSES.get(error.errno or 0, f"cannot be used: {error.strerror}")
        raise ToolError(f"{quoted(path or '.')} {cause}.") from None
