"""Starting, watching and ending child processes."""

import asyncio
import codecs
import contextlib
import os
import signal
import socket
from collections.abc import Callable, Mapping, Sequence

from toolcrib_worker._runtime.orders import ORDERS_FD

_READ_BYTES = 64 * 1024
_LAST_READS = 32
"""Enough to empty a pipe, and a bound if a process that escaped still writes to it."""


class Child:
    """A process that leads its own process group, and the pipe that its output comes through."""

    def __init__(self, pid: int, output_fd: int, on_output: Callable[[str], None]) -> None:
        self.pid = pid
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        """Its exit status, negative for a signal, set after the last of its output."""
        self.kill_reason = ""
        self._output_fd = output_fd
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        os.set_blocking(output_fd, False)
        self._loop.add_reader(output_fd, self._read)

    def kill(self, reason: str) -> None:
        """End it and its group. `reason` completes the sentence "The worker ..."."""
        if not self.exited.done():
            self.kill_reason = self.kill_reason or reason
            for send in (os.killpg, os.kill):  # It may not lead its group yet, or any longer.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    send(self.pid, signal.SIGKILL)

    def cause(self) -> str:
        """Why it ended, completing the sentence "The worker ..."."""
        status = self.exited.result()
        if status >= 0:
            return f"exited with status {status}"
        if self.kill_reason and status == -signal.SIGKILL:
            return self.kill_reason
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-status).name}"
        return f"was killed by signal {-status}"

    def _read(self) -> bool:
        try:
            data = os.read(self._output_fd, _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(self._output_fd)
        elif text := self._decoder.decode(data):
            self._on_output(text)
        return bool(data)

    def _reaped(self, status: int) -> None:
        # A group's id is not given out again while the group has members.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        for _ in range(_LAST_READS):
            if not self._read():
                break
        self._loop.remove_reader(self._output_fd)
        os.close(self._output_fd)
        self.exited.set_result(status)


class Children:
    """The one place where this process reaps. Nothing else in it may wait for a child."""

    def __init__(self) -> None:
        self._children: dict[int, Child] = {}
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    def spawn(
        self, argv: Sequence[str], env: Mapping[str, str], on_output: Callable[[str], None]
    ) -> tuple[Child, socket.socket]:
        """Start a program. Returns it, and the socket whose other end it finds at `ORDERS_FD`."""
        ours, theirs = socket.socketpair()
        read_end, write_end = os.pipe()
        try:
            # Not fork and exec, which gRPC's threads make unsafe and slow.
            pid = os.posix_spawn(
                argv[0],
                list(argv),
                env,
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                    (os.POSIX_SPAWN_DUP2, write_end, 1),
                    (os.POSIX_SPAWN_DUP2, write_end, 2),
                    (os.POSIX_SPAWN_DUP2, theirs.fileno(), ORDERS_FD),
                ],
                setsid=True,
            )
        except OSError:
            ours.close()
            os.close(read_end)
            raise
        finally:
            theirs.close()
            os.close(write_end)
        ours.setblocking(False)
        child = self._children[pid] = Child(pid, read_end, on_output)
        return child, ours

    async def close(self) -> None:
        """Kill every child and wait for it."""
        for child in self._children.values():
            child.kill("was stopped with its host")
        if self._children:
            await asyncio.wait([child.exited for child in self._children.values()])

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if child := self._children.pop(ended[0], None):
                    child._reaped(os.waitstatus_to_exitcode(ended[1]))
