"""The editor's end: one message, or one batch, a line."""

import asyncio
import contextlib
import os
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from toolcrib._formats.jsonrpc import (
    CANCELLED,
    INVALID_REQUEST,
    MAX_BYTES,
    Malformed,
    Message,
    RequestId,
    as_id,
)
from toolcrib._protocol.limits import MIB, describe_size

T = TypeVar("T")


class _Thread:
    """Runs blocking calls in order. Unlike an executor's, one that is stuck holds up no exit."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    async def run(self, job: Callable[[], T]) -> T:
        outcome: Future[T] = Future()
        self._jobs.put((job, outcome))
        return await asyncio.wrap_future(outcome)

    def _work(self) -> None:
        while True:
            job, outcome = self._jobs.get()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except Exception as error:
                    outcome.set_exception(error)


class _Batch(NamedTuple):
    unanswered: set[RequestId | None]
    answers: list[bytes]


class Stdio:
    """Threads, since the event loop cannot wait on a file, and would unblock a shared terminal."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.dup(1)
        os.dup2(2, 1)  # Whatever a library prints must not land among the messages.
        self._reader, self._writer = _Thread(), _Thread()
        self._unread: deque[Message] = deque()
        self._batches: dict[RequestId | None, _Batch] = {}
        """By the ids of the requests that they still wait for."""

    async def read(self) -> Message | None:
        """The next message, or None at the end. Raises `Malformed`."""
        if not self._unread:
            if not isinstance(read := await self._reader.run(self._read), list):
                self._unread.extend(filter(None, [read]))
            else:
                self._unread.extend(read)
                batch = _Batch({message.id for message in read if message.is_request}, [])
                self._batches |= dict.fromkeys(batch.unanswered, batch)
        message = self._unread.popleft() if self._unread else None
        if message and message.method == CANCELLED:
            await self._settle(as_id(message.param("requestId")), b"")
        return message

    async def write(self, message: Message) -> None:
        """Returns once the editor has room for it."""
        if not message.method and message.id in self._batches:
            await self._settle(message.id, message.encode())
        else:
            await self._writer.run(lambda: self._write(message.encode() + b"\n"))

    async def _settle(self, request_id: RequestId | None, answer: bytes) -> None:
        """A batch is answered on one line, once each of its requests is answered or cancelled."""
        if batch := self._batches.pop(request_id, None):
            batch.unanswered.discard(request_id)
            batch.answers.extend(filter(None, [answer]))
            if batch.answers and not batch.unanswered:
                await self._writer.run(lambda: self._write(b"[%b]\n" % b",".join(batch.answers)))

    def _read(self) -> Message | list[Message] | None:
        with contextlib.suppress(OSError):
            while line := self._input.readline(MAX_BYTES + 1):
                if len(line) > MAX_BYTES:
                    while line and not line.endswith(b"\n"):
                        line = self._input.readline(MIB)
                    reason = f"A message may take {describe_size(MAX_BYTES)}. Send less."
                    raise Malformed(INVALID_REQUEST, reason)
                if line.lstrip().startswith(b"["):
                    return Message.read_batch(line)
                if not line.isspace():
                    return Message.read(line)
        return None

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        with contextlib.suppress(ConnectionError):  # The editor has gone, and so input ends too.
            while rest:
                rest = rest[os.write(self._output, rest) :]
