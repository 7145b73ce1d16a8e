"""Changing a file's mode on a confined process's behalf, where that process may write.

The sandbox stops each `chmod` and reports it here. The host opens the file, checks what it opened,
and changes that same file, so the path cannot be swapped in between.
"""

import asyncio
import contextlib
import errno
import fcntl
import os
import select
import struct
from pathlib import Path

from toolcrib_worker._host.children import Children
from toolcrib_worker._sandbox import seccomp

_RECEIVE, _SEND, _STILL_WAITING = 0xC0502100, 0xC0182101, 0x40082102
_REQUEST = struct.Struct("=QIIiIQ6Q")
_RESPONSE = struct.Struct("=QqiI")
_AT_CWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_MAX_PATH_BYTES = 4096


def serve_mode_changes(listener: int, children: Children) -> None:
    """Answer on a seccomp listener until every process behind it has gone, and then close it."""
    loop = asyncio.get_running_loop()
    poller = select.poll()
    poller.register(listener)

    def readable() -> None:
        # Receiving blocks if nothing waits, and a hang-up also counts as readable.
        events = dict(poller.poll(0)).get(listener, 0)
        if events & select.POLLIN:
            with contextlib.suppress(FileNotFoundError, InterruptedError):  # The caller has died.
                _answer(listener, children)
        elif events & select.POLLHUP:
            loop.remove_reader(listener)
            os.close(listener)

    loop.add_reader(listener, readable)


def _answer(listener: int, children: Children) -> None:
    fcntl.ioctl(listener, _RECEIVE, request := bytearray(_REQUEST.size))
    ticket, thread, _, number, _, _, *arguments = _REQUEST.unpack(request)
    failure = 0
    try:
        target, mode = _open_target(thread, number, arguments)
        try:
            owner = children.ancestor_of(thread)
            fcntl.ioctl(listener, _STILL_WAITING, struct.pack("=Q", ticket))  # The id was its own.
            _change(target, mode, owner.writable if owner else [])
        finally:
            os.close(target)
    except (OSError, OverflowError) as error:
        failure = getattr(error, "errno", None) or errno.EPERM
    fcntl.ioctl(listener, _SEND, _RESPONSE.pack(ticket, 0, -failure, 0))


def _open_target(thread: int, number: int, arguments: list[int]) -> tuple[int, int]:
    call = next(name for name in seccomp.MODE_CALLS if seccomp.number(name) == number)
    if call == "chmod":
        arguments = [_AT_CWD, *arguments]
    (descriptor,) = struct.unpack("=i", struct.pack("=I", arguments[0] & 0xFFFFFFFF))
    process = Path("/proc", str(thread))
    start = process / ("cwd" if descriptor == _AT_CWD else f"fd/{descriptor}")
    if call == "fchmod":
        return os.open(start, os.O_PATH), arguments[1]
    with (process / "mem").open("rb", buffering=0) as memory:
        path = os.pread(memory.fileno(), _MAX_PATH_BYTES, arguments[1]).partition(b"\0")[0]
    if path.startswith(b"/proc/self/"):  # As the C library writes it, to avoid following a link.
        path = bytes(process) + path.removeprefix(b"/proc/self")
    no_follow = call == "fchmodat2" and arguments[3] & _AT_SYMLINK_NOFOLLOW
    flags = os.O_PATH | (os.O_NOFOLLOW if no_follow else 0)
    return os.open(start / os.fsdecode(path), flags), arguments[2]


def _change(target: int, mode: int, writable: list[str]) -> None:
    link = Path(f"/proc/self/fd/{target}")
    inside = any(map(link.readlink().is_relative_to, writable))
    if not inside or os.fstat(target).st_uid != os.getuid():
        raise PermissionError(errno.EPERM, "not writable")
    link.chmod(mode & 0o777)
