"""One HTTP response: plain JSON, or a stream of events once there is something to say first."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable

from starlette.types import Receive, Send

from toolcrib_server.sharing.budget import Lease

_QUICK_SECONDS = 0.05
"""Most requests are over by then, and never cost a task that watches their connection."""

_KEEPALIVE_SECONDS = 15
"""Proxies close a connection that is silent for long."""

_FAREWELL_SECONDS = 1

_PART_BYTES = 256 * 1024
"""uvicorn copies what it is given, and waits for the client only between one part and the next."""

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def _event(message: bytes) -> bytes:
    return b"event: message\ndata: %b\n\n" % message


async def farewell(sending: Awaitable[None]) -> None:
    """Send last words as the gateway stops, unless the client is slow to take them."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FAREWELL_SECONDS):
            await sending


class Answer:
    def __init__(self, receive: Receive, send: Send, *, may_stream: bool) -> None:
        self.headers: list[tuple[bytes, bytes]] = []
        self.may_stream = may_stream
        self.lease: Lease | None = None
        """Once the caller is known: is charged for what the client has yet to read."""
        self._writing = asyncio.Lock()
        self._receive = receive
        self._send = send
        self._streaming = False
        self._ended = False
        self._scope: asyncio.Timeout | None = None
        self._watcher: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def while_wanted(self) -> AsyncIterator[None]:
        """Cancel the block, and end the response, if the client hangs up or on `abandon`."""
        timer = asyncio.get_running_loop().call_later(_QUICK_SECONDS, self._start_watching)
        scope = asyncio.timeout(None)
        try:
            async with scope as self._scope:
                yield
        except TimeoutError:
            if not scope.expired():
                raise
            await self.end()
        finally:
            self._scope = None
            timer.cancel()
            if self._watcher:
                self._watcher.cancel()
                await asyncio.wait([self._watcher])

    def abandon(self) -> None:
        if self._scope and not self._scope.expired() and not self._ended:
            self._scope.reschedule(0)

    async def event(self, message: bytes) -> None:
        """Send one line of JSON ahead of the last."""
        await self._stream(_event(message))

    async def keep_alive(self) -> None:
        await self._stream(b":\n\n")

    async def finish(self, message: bytes, status: int = 200) -> None:
        """Send the last line of JSON. Once a stream has begun, it is too late for `status`."""
        if self._streaming:
            await self._stream(_event(message), last=True)
        elif not self._ended:
            self._ended = True
            size = (b"content-length", b"%d" % len(message))
            await self._start(status, [(b"content-type", b"application/json"), size])
            await self._write(message, last=True)

    async def empty(self, status: int) -> None:
        self._ended = True
        await self._start(status, [(b"content-length", b"0")])
        await self._send({"type": "http.response.body"})

    async def end(self) -> None:
        """Close the stream with no answer, as is due to a request that was cancelled."""
        await self._stream(b"", last=True)

    async def _stream(self, data: bytes, *, last: bool = False) -> None:
        if self._ended:
            return
        self._ended = last
        if not self._streaming:
            self._streaming = True
            await self._start(200, _STREAM_HEADERS)
        await self._write(data, last=last)

    async def _write(self, data: bytes, *, last: bool) -> None:
        if self.lease:
            self.lease.charge(len(data))
        try:
            async with self._writing:  # Or a keep-alive could land between an event's parts.
                for start in range(0, len(data) or 1, _PART_BYTES):
                    more = not last or start + _PART_BYTES < len(data)
                    part = data[start : start + _PART_BYTES]
                    await self._send(
                        {"type": "http.response.body", "body": part, "more_body": more}
                    )
        finally:
            if self.lease:
                self.lease.give_back(len(data))

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        headers = headers + self.headers
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_KEEPALIVE_SECONDS if self.may_stream else None):
                    if (await self._receive())["type"] == "http.disconnect":
                        return self.abandon()
            except TimeoutError:
                await self.keep_alive()
