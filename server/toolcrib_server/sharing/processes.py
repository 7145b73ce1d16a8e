"""Running costly work in other processes.

A thread would not do: parsers and validators hold the interpreter's lock from start to end, and
cannot be stopped. Neither would `ProcessPoolExecutor`, which cannot stop one job or an idle
process. The processes run the gateway's own code, so jobs and outcomes travel as pickles.
"""

import asyncio
import contextlib
import os
import pickle
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from toolcrib import LimitError, UnavailableError
from toolcrib._process.fair import FairSemaphore
from toolcrib._process.loop_share import current_user
from toolcrib_server.tasks import Tasks

T = TypeVar("T")

INLINE_CHARS = 16 * 1024
_READ_SECONDS = 30
_IDLE_SECONDS = 60
_START_SECONDS = 30
_RESERVE = 3
_HEADER_BYTES = 8


class ProcessPool:
    """One job runs at a time. Behind a long one, each of a few other users gets a process too."""

    def __init__(self) -> None:
        self._slots = FairSemaphore(1, reserve=_RESERVE)
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}
        self._endings = Tasks()

    async def run(self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        """Raises what the function raises, or `TimeoutError` once it has run for `seconds`."""
        user = current_user.get()
        await self._slots.acquire(user)
        try:
            outcome = await self._run(seconds, function, arguments)
        except (OSError, EOFError) as error:
            if isinstance(error, TimeoutError):
                raise
            raise UnavailableError("The gateway could not read so large a request.") from error
        finally:
            self._slots.release(user)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    async def read(self, function: Callable[..., T], text: str, *arguments: Any) -> T:
        """`function(text, *arguments)`, whose cost grows with the text: a short one stays here."""
        if len(text) <= INLINE_CHARS:
            return function(text, *arguments)
        try:
            return await self.run(_READ_SECONDS, function, text, *arguments)
        except TimeoutError:
            raise LimitError(
                f"The request took over {_READ_SECONDS} s to read. Send less."
            ) from None

    async def close(self) -> None:
        for process in list(self._idle):
            self._end(process)
        await self._endings.wait()

    async def _run(self, seconds: float, function: Callable[..., Any], arguments: Any) -> Any:
        process = self._take_idle() or await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            await _exchange(process, _START_SECONDS, (_load, (function.__module__,)))
            outcome = await _exchange(process, seconds, (function, arguments))
        except BaseException:
            self._end(process)
            raise
        loop = asyncio.get_running_loop()
        self._idle[process] = loop.call_later(_IDLE_SECONDS, self._end, process)
        return outcome

    def _take_idle(self) -> asyncio.subprocess.Process | None:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
        return None

    def _end(self, process: asyncio.subprocess.Process) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        self._endings.start(process.communicate())


async def _exchange(process: asyncio.subprocess.Process, seconds: float, job: object) -> Any:
    assert process.stdin and process.stdout
    process.stdin.writelines(_framed(job))
    async with asyncio.timeout(seconds):
        size = int.from_bytes(await process.stdout.readexactly(_HEADER_BYTES))
        return pickle.loads(await process.stdout.readexactly(size))


def _framed(value: object) -> tuple[bytes, bytes]:
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(_HEADER_BYTES), data


def _load(module: str) -> None:
    """Apart from the job, so that starting up does not count towards its time."""
    import_module(module)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the gateway, which drains.
    os.nice(5)
    jobs, outcomes = sys.stdin.buffer, sys.stdout.buffer
    while size := int.from_bytes(jobs.read(_HEADER_BYTES)):
        function, arguments = pickle.loads(jobs.read(size))
        try:
            outcome = function(*arguments)
        except Exception as error:
            outcome = error
        outcomes.writelines(_framed(outcome))
        outcomes.flush()
        del arguments, outcome


if __name__ == "__main__":
    _serve()
