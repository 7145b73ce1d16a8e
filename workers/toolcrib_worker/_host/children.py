"""Starting, watching and ending child processes."""

import asyncio
import codecs
import contextlib
import errno
import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import psutil

from toolcrib._protocol.limits import describe_size
from toolcrib_worker._host.reaper import kill_descendants
from toolcrib_worker._host.system_calls import SystemCall
from toolcrib_worker._runtime.orders import ORDERS_FD, OUT_OF_MEMORY
from toolcrib_worker._sandbox import kernel

_READ_BYTES = 64 * 1024
_LAST_READS = 32
"""Enough to empty a pipe, and a bound if a process that escaped still writes to it."""

_SWEEP_SECONDS = 0.05
"""Exits this close together share one search for what they left behind."""


class Child:
    """A process that leads its own process group, and the pipe that its output comes through."""

    def __init__(self, pid: int, output_fd: int, on_output: Callable[[str], None]) -> None:
        self.pid = pid
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        """Its exit status, negative for a signal, set after the last of its output."""
        self.kill_reason = ""
        self.memory_limit = 0
        self.on_system_call: Callable[[SystemCall], None] | None = None
        """Decides on the calls that the sandbox reports, of this process and its descendants."""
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
        if status == OUT_OF_MEMORY:
            return self.out_of_memory()
        if status >= 0:
            return f"exited with status {status}"
        if self.kill_reason and status == -signal.SIGKILL:
            return self.kill_reason
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-status).name}"
        return f"was killed by signal {-status}"

    def out_of_memory(self) -> str:
        return (
            f"ran out of memory (the plugin's memory_mib allows {describe_size(self.memory_limit)})"
        )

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
    """The one place where this process reaps. Nothing else in it may wait for a child.

    It also adopts what its children leave behind, and kills it.
    """

    def __init__(self) -> None:
        self.adopts = kernel.adopt_orphans()
        self._children: dict[int, Child] = {}
        self._loop = asyncio.get_running_loop()
        self._expected = 0
        self._ended_early: dict[int, int] = {}
        self._sweep: asyncio.TimerHandle | None = None
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)

    def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        on_output: Callable[[str], None],
        orders_fd: int | None = None,
    ) -> Child:
        """Start a program, which finds `orders_fd` at `ORDERS_FD`."""
        read_end, write_end = os.pipe()
        actions: list[tuple[object, ...]] = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            *((os.POSIX_SPAWN_DUP2, write_end, stream) for stream in (1, 2)),
        ]
        if orders_fd is not None:
            actions.append((os.POSIX_SPAWN_DUP2, orders_fd, ORDERS_FD))
        try:
            # Not fork and exec, which gRPC's threads make unsafe and slow. The program starts its
            # own session, since a Python that was built for an old C library cannot ask for one.
            pid = os.posix_spawn(argv[0], list(argv), env, file_actions=actions)
        except OSError:
            os.close(read_end)
            raise
        finally:
            os.close(write_end)
        child = self._children[pid] = Child(pid, read_end, on_output)
        return child

    @contextlib.contextmanager
    def expecting(self) -> Iterator[None]:
        """While a template forks, a child that nobody knows yet is not a stray."""
        self._expected += 1
        try:
            yield
        finally:
            self._expected -= 1
            if not self._expected:
                self._ended_early.clear()

    def adopt(self, pid: int, output_fd: int, on_output: Callable[[str], None]) -> Child:
        """Take a forked process. Raises `ChildProcessError` if it is not a new child."""
        if pid in self._children:
            raise ChildProcessError
        if pid not in self._ended_early:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        child = Child(pid, output_fd, on_output)
        if pid in self._ended_early:
            child._reaped(self._ended_early.pop(pid))
        else:
            self._children[pid] = child
        return child

    def ancestor_of(self, pid: int) -> Child | None:
        """The child that a process or thread is, or descends from."""
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            while pid > 1:
                process = psutil.Process(pid)
                if (parent := process.ppid()) == os.getpid():
                    session = os.getsid(pid)  # A child leads its own.
                    if session not in self._children:
                        self._sweep_soon()
                    return self._children.get(session)
                pid = parent
        return None

    def route(self, call: SystemCall) -> None:
        owner = self.ancestor_of(call.thread)
        if owner and owner.on_system_call:
            owner.on_system_call(call)
        else:
            call.fail(errno.EPERM)

    async def close(self) -> None:
        """Kill every descendant and wait for it."""
        for child in self._children.values():
            child.kill("was stopped with its host")
        if self._children:
            await asyncio.wait([child.exited for child in self._children.values()])
        kill_descendants()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1])
                if child := self._children.pop(ended[0], None):
                    child._reaped(status)
                elif self._expected:
                    self._ended_early[ended[0]] = status
                self._sweep_soon()

    def _sweep_soon(self) -> None:
        if self.adopts and not self._sweep:
            self._sweep = self._loop.call_later(_SWEEP_SECONDS, self._kill_strays)

    def _kill_strays(self) -> None:
        if self._expected:
            self._sweep = self._loop.call_later(_SWEEP_SECONDS, self._kill_strays)
            return
        self._sweep = None
        # All are stopped first, or processes that multiply could outrun their killing.
        stopped: set[psutil.Process] = set()
        while found := self._strays() - stopped:
            stopped |= found
            _signal(found, signal.SIGSTOP)
        _signal(stopped, signal.SIGKILL)

    def _strays(self) -> set[psutil.Process]:
        """The children that are not its own, and their descendants."""
        below: defaultdict[int, list[psutil.Process]] = defaultdict(list)
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                below[process.ppid()].append(process)
        strays = [each for each in below[os.getpid()] if each.pid not in self._children]
        for stray in strays:
            strays += below.pop(stray.pid, ())
        return set(strays)


def _signal(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
