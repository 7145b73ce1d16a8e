"""Changing a file's mode on a confined process's behalf, where that process may write.

The host opens the file, checks what it opened, and changes that same file, so the path cannot be
swapped in between.
"""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from toolcrib_worker._host.system_calls import SystemCall

_AT_CWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_MAX_PATH_BYTES = 4096


def change_mode(call: SystemCall, writable: Sequence[str]) -> None:
    """Raises `OSError`."""
    target, mode = _open_target(call)
    try:
        call.confirm()
        link = Path(f"/proc/self/fd/{target}")
        inside = any(map(link.readlink().is_relative_to, writable))
        if not inside or os.fstat(target).st_uid != os.getuid():
            raise PermissionError(errno.EPERM, "not writable")
        link.chmod(mode & 0o777)
    finally:
        os.close(target)
    call.succeed()


def _open_target(call: SystemCall) -> tuple[int, int]:
    descriptor, arguments = call.integer(0), call.arguments[1:]
    if call.name == "chmod":
        descriptor, arguments = _AT_CWD, call.arguments
    start = call.process / ("cwd" if descriptor == _AT_CWD else f"fd/{descriptor}")
    if call.name == "fchmod":
        return os.open(start, os.O_PATH), arguments[0]
    path = call.read(arguments[0], _MAX_PATH_BYTES).partition(b"\0")[0]
    if path.startswith(b"/proc/self/"):  # As the C library writes it, to avoid following a link.
        path = bytes(call.process) + path.removeprefix(b"/proc/self")
    no_follow = call.name == "fchmodat2" and arguments[2] & _AT_SYMLINK_NOFOLLOW
    flags = os.O_PATH | (os.O_NOFOLLOW if no_follow else 0)
    return os.open(start / os.fsdecode(path), flags), arguments[1]
