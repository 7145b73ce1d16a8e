"""Changing a file's mode, or moving it, on a confined process's behalf, where that may write.

The host opens the file or its folders, checks what it opened, and changes those same ones, so a
path cannot be swapped in between.
"""

import contextlib
import errno
import os
from collections.abc import Sequence
from pathlib import Path

from toolcrib_worker._host.system_calls import SystemCall
from toolcrib_worker._sandbox import kernel, seccomp

_AT_CWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_RENAME_FLAGS = 0x3
"""Not to replace, and to exchange."""
_MAX_PATH_BYTES = 4096


def change_mode(call: SystemCall, writable: Sequence[str]) -> None:
    """Raises `OSError`."""
    target, mode = _open_target(call)
    try:
        call.confirm()
        if not _is_writable(target, writable):
            raise PermissionError(errno.EPERM, "not writable")
        Path(f"/proc/self/fd/{target}").chmod(mode & 0o777)
    finally:
        os.close(target)
    call.succeed()


def move(call: SystemCall, writable: Sequence[str]) -> None:
    """Rename or link between folders, which Landlock's first version refuses. Raises `OSError`."""
    arguments = call.arguments
    places = [(_AT_CWD, arguments[0]), (_AT_CWD, arguments[1])]
    if "at" in call.name:
        places = [(call.integer(0), arguments[1]), (call.integer(2), arguments[3])]
    flags = call.integer(4) if call.name in ("linkat", "renameat2") else 0
    with contextlib.ExitStack() as stack:
        ends: list[int | bytes] = []
        for descriptor, address in places:
            path = _path(call, descriptor, address)
            stack.callback(os.close, folder := os.open(path.parent, os.O_PATH | os.O_DIRECTORY))
            if not _is_writable(folder, writable) or (flags and call.name == "linkat"):
                return call.proceed()  # Landlock has the last word.
            ends += [folder, os.fsencode(path.name)]
        call.confirm()
        name = "linkat" if call.name.startswith("link") else "renameat2"
        kernel.syscall(seccomp.number(name) or 0, *ends, flags & _RENAME_FLAGS)
    return call.succeed()


def _is_writable(descriptor: int, writable: Sequence[str]) -> bool:
    real = Path(f"/proc/self/fd/{descriptor}").readlink()
    return any(map(real.is_relative_to, writable)) and os.fstat(descriptor).st_uid == os.getuid()


def _start(call: SystemCall, descriptor: int) -> Path:
    return call.process / ("cwd" if descriptor == _AT_CWD else f"fd/{descriptor}")


def _path(call: SystemCall, descriptor: int, address: int) -> Path:
    path = call.read(address, _MAX_PATH_BYTES).partition(b"\0")[0]
    if path.startswith(b"/proc/self/"):  # As the C library writes it, to avoid following a link.
        path = bytes(call.process) + path.removeprefix(b"/proc/self")
    return _start(call, descriptor) / os.fsdecode(path)


def _open_target(call: SystemCall) -> tuple[int, int]:
    descriptor, arguments = call.integer(0), call.arguments[1:]
    if call.name == "chmod":
        descriptor, arguments = _AT_CWD, call.arguments
    if call.name == "fchmod":
        return os.open(_start(call, descriptor), os.O_PATH), arguments[0]
    no_follow = call.name == "fchmodat2" and arguments[2] & _AT_SYMLINK_NOFOLLOW
    flags = os.O_PATH | (os.O_NOFOLLOW if no_follow else 0)
    return os.open(_path(call, descriptor, arguments[0]), flags), arguments[1]
