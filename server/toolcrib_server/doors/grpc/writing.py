"""Writing to a stream whose handler may be cancelled, as when its key is revoked."""

import asyncio
import contextlib
from typing import Self

from google.protobuf.message import Message

from toolcrib_server.doors.grpc.handlers import Context


class Writer:
    """After its `async with` block, the stream can still be ended with a status.

    The headers go with the first message, and grpcio notes that only when the write returns. If
    it is cancelled, grpcio sends them again with the status, fails, and leaves the stream open.
    So that one write outlives a cancellation. Sending the headers by themselves would cost every
    stream a message, and could be cancelled just the same.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._first: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # It is unfinished only if an error is already on its way, which a further cancellation
        # would add nothing to. It ends when the caller reads or goes.
        while self._first and not self._first.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([self._first])
        if self._first and not self._first.cancelled():
            self._first.exception()

    async def write(self, message: Message) -> None:
        if self._first:
            await self._context.write(message)
        else:
            self._first = asyncio.create_task(self._context.write(message))
            await asyncio.wait([self._first])
            self._first.result()
