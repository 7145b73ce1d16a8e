"""The private listener that hosts and workers dial."""

import asyncio
import contextlib
import hmac
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, NoReturn

import grpc

from toolcrib import AuthenticationError, InvalidRequestError, ToolcribError
from toolcrib._channel import LISTENER_OPTIONS
from toolcrib._outbox import Outbox
from toolcrib._protocol import PROTOCOL_VERSION
from toolcrib._status import to_status
from toolcrib.v1 import worker_pb2, worker_pb2_grpc
from toolcrib_server.pool.failures import ProtocolError
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.pool import Pool

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]


class Listener:
    def __init__(self, hosts: Hosts, pool: Pool) -> None:
        self.local_token = secrets.token_urlsafe(32)
        """For the host that the gateway starts itself."""
        self._hosts = hosts
        self._pool = pool
        self.server = grpc.aio.server(options=LISTENER_OPTIONS)
        worker_pb2_grpc.add_WorkerServiceServicer_to_server(self, self.server)  # type: ignore[arg-type]

    async def Host(self, _: object, context: Context) -> None:
        if not hmac.compare_digest(_token(context).encode(), self.local_token.encode()):
            await _refuse(context, AuthenticationError("This is not a worker host's token."))
        frames = _frames(context)
        host = self._hosts.attach((await _greeting(frames, context)).name[:100])

        async def read() -> None:
            async for frame in frames:
                host.receive(frame)

        try:
            await _converse(
                read(), host.outbox, context, lambda o: worker_pb2.HostResponse(orders=o)
            )
        finally:
            self._hosts.detach(host)

    async def Work(self, _: object, context: Context) -> None:
        if (worker := self._pool.claim(_token(context))) is None:
            await _refuse(context, AuthenticationError("This token is unknown, or was used."))
        frames = _frames(context)

        async def read() -> None:
            async for frame in frames:
                worker.receive(frame)

        fault = ""
        try:
            await _greeting(frames, context)
            worker.connected()
            await _converse(
                read(), worker.outbox, context, lambda f: worker_pb2.WorkResponse(frames=f)
            )
        except ProtocolError as error:
            fault = f"broke the protocol: {error}"
        finally:
            worker.disconnected(fault)


def _token(context: Context) -> str:
    value = dict(context.invocation_metadata() or ()).get("authorization", "")
    return str(value).removeprefix("Bearer ")


async def _refuse(context: Context, error: ToolcribError) -> NoReturn:
    await context.abort_with_status(to_status(error))


async def _frames(context: Context) -> AsyncIterator[Any]:
    while (message := await context.read()) is not grpc.aio.EOF:
        for frame in message.frames:
            yield frame


async def _greeting(frames: AsyncIterator[Any], context: Context) -> worker_pb2.Hello:
    first = await anext(frames, None)
    greeting: worker_pb2.Hello = first.hello if first else worker_pb2.Hello()
    if greeting.protocol_version != PROTOCOL_VERSION:
        message = (
            f"The first frame must say hello in protocol version {PROTOCOL_VERSION}, and this one "
            f"has version {greeting.protocol_version}. Run matching releases on both sides."
        )
        log.warning("A worker or host was refused: %s", message)
        await _refuse(context, InvalidRequestError(message))
    return greeting


async def _converse(
    reading: Coroutine[Any, Any, None],
    outbox: Outbox[Any],
    context: Context,
    envelope: Callable[[list[Any]], Any],
) -> None:
    """Read and write until the peer stops or the outbox is closed."""

    async def write() -> None:
        # A write fails once the peer has gone, and then what it sent last must still be read.
        with contextlib.suppress(grpc.aio.BaseError, grpc.RpcError):
            async for batch in outbox.batches():
                await context.write(envelope(batch))
            reader.cancel()

    reader, writer = asyncio.create_task(reading), asyncio.create_task(write())
    try:
        await asyncio.wait([reader])
    finally:
        reader.cancel()
        writer.cancel()
        await asyncio.gather(reader, writer, return_exceptions=True)
    if not reader.cancelled():
        reader.result()
