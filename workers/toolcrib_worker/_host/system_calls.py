"""Receiving the system calls that the sandbox passes to the host, and answering them.

The caller's other threads can rewrite a call's arguments at any time. So the host copies them,
checks the copy, and carries out the call itself. It lets the caller proceed only with a call that
is harmless whatever its arguments have become.
"""

import asyncio
import contextlib
import errno
import fcntl
import os
import select
import struct
import weakref
from collections.abc import Callable
from pathlib import Path

from toolcrib_worker._sandbox import seccomp

_RECEIVE, _SEND, _STILL_WAITING, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_REQUEST = struct.Struct("=QIIiIQ6Q")
_RESPONSE = struct.Struct("=QqiI")
_DESCRIPTOR = struct.Struct("=QIIII")
_PROCEED = _AT_THIS_NUMBER = 1


class _Listener:
    """Closed once no thread answers on it any more."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)


class SystemCall:
    """One that waits for an answer. Its methods raise `OSError` if the caller has gone."""

    def __init__(self, listener: _Listener) -> None:
        self._listener = listener
        self._control(_RECEIVE, request := bytearray(_REQUEST.size))
        self._ticket, self.thread, _, number, _, _, *arguments = _REQUEST.unpack(request)
        self.arguments: list[int] = arguments
        self.name = seccomp.name_of(number)
        self.process = Path("/proc", str(self.thread))

    def integer(self, index: int) -> int:
        """An argument of C's type `int`."""
        return (self.arguments[index] + 2**31) % 2**32 - 2**31

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes of the caller's memory."""
        with (self.process / "mem").open("rb", buffering=0) as memory:
            self.confirm()
            return os.pread(memory.fileno(), size, address) if size else b""

    def write(self, address: int, data: bytes) -> None:
        with (self.process / "mem").open("r+b", buffering=0) as memory:
            self.confirm()
            os.pwrite(memory.fileno(), data, address)

    def confirm(self) -> None:
        """Prove that what was opened under `process` was the caller's, and not a successor's."""
        self._control(_STILL_WAITING, bytearray(struct.pack("=Q", self._ticket)))

    def give(self, descriptor: int, *, close_on_exec: bool, number: int | None) -> int:
        """Copy a descriptor into the caller. Returns its number there."""
        where = (0, descriptor, 0) if number is None else (_AT_THIS_NUMBER, descriptor, number)
        order = _DESCRIPTOR.pack(self._ticket, *where, os.O_CLOEXEC if close_on_exec else 0)
        return self._control(_ADD_DESCRIPTOR, bytearray(order))

    def succeed(self, value: int = 0) -> None:
        self._answer(value, 0, 0)

    def fail(self, number: int | None) -> None:
        self._answer(0, -(number or errno.EPERM), 0)

    def proceed(self) -> None:
        self._answer(0, 0, _PROCEED)

    def _answer(self, *response: int) -> None:
        with contextlib.suppress(OSError):
            self._control(_SEND, bytearray(_RESPONSE.pack(self._ticket, *response)))

    def _control(self, request: int, data: bytearray) -> int:
        return int(fcntl.ioctl(self._listener.descriptor, request, data))


def serve_system_calls(descriptor: int, handle: Callable[[SystemCall], None]) -> None:
    """Take calls from a seccomp listener until every process behind it has gone."""
    loop, listener = asyncio.get_running_loop(), _Listener(descriptor)
    poller = select.poll()
    poller.register(descriptor)

    def readable() -> None:
        # Receiving blocks if nothing waits, and a hang-up also counts as readable.
        events = dict(poller.poll(0)).get(descriptor, 0)
        if events & select.POLLIN:
            with contextlib.suppress(FileNotFoundError, InterruptedError):  # The caller has died.
                handle(SystemCall(listener))
        elif events & select.POLLHUP:
            loop.remove_reader(descriptor)

    loop.add_reader(descriptor, readable)
