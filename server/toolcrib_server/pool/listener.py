"""The private listener that hosts and workers dial."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, NoReturn

import grpc

from toolcrib import AuthenticationError, InvalidRequestError, ToolcribError
from toolcrib._formats.suggest import quote
from toolcrib._protocol.channel import LISTENER_OPTIONS
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.status import to_status
from toolcrib._protocol.worker import PROTOCOL_VERSION
from toolcrib.v1 import worker_pb2, worker_pb2_grpc
from toolcrib_server.access.host_tokens import HostTokens
from toolcrib_server.pool.failures import ProtocolError
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.pool import Pool

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]

_HELLO_SECONDS = 30


class Listener:
    def __init__(self, hosts: Hosts, pool: Pool, tokens: HostTokens) -> None:
        self._hosts = hosts
        self._pool = pool
        self._tokens = tokens
        self.server = grpc.aio.server(options=LISTENER_OPTIONS)
        worker_pb2_grpc.add_WorkerServiceServicer_to_server(self, self.server)  # type: ignore[arg-type]

    async def Host(self, _: object, context: Context) -> None:
        try:
            await self._serve_host(context)
        except ProtocolError as error:
            log.warning("A host broke the protocol: %s", error)
            await _refuse(context, InvalidRequestError(f"This host broke the protocol: {error}."))
        except ToolcribError as error:
            await _refuse(context, error)

    async def _serve_host(self, context: Context) -> None:
        token = _token(context)
        rights = await self._tokens.authenticate(token)
        frames = _frames(context)
        host = self._hosts.attach((await _greeting(frames)).name[:100], rights)

        async def read() -> None:
            async for frame in frames:
                host.receive(frame)

        try:
            # Again, since a revocation before `attach` had no stream to end.
            await self._tokens.authenticate(token)
            await _converse(
                read, host.outbox, host.gone, context, lambda o: worker_pb2.HostResponse(orders=o)
            )
            if not host.connected:
                raise AuthenticationError(f"The token {quote(rights.name)} was revoked.")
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
            await _greeting(frames)
            worker.connected()
            await _converse(
                read,
                worker.outbox,
                worker.gone,
                context,
                lambda f: worker_pb2.WorkResponse(frames=f),
            )
        except ProtocolError as error:
            fault = f"broke the protocol: {error}"
        finally:
            worker.disconnected(fault)
        if fault:
            await _refuse(context, InvalidRequestError(f"This worker {fault}."))


def _token(context: Context) -> str:
    value = dict(context.invocation_metadata() or ()).get("authorization", "")
    return str(value).removeprefix("Bearer ")


async def _refuse(context: Context, error: ToolcribError) -> NoReturn:
    await context.abort_with_status(to_status(error))


async def _frames(context: Context) -> AsyncIterator[Any]:
    while (message := await context.read()) is not grpc.aio.EOF:
        for frame in message.frames:
            yield frame


async def _greeting(frames: AsyncIterator[Any]) -> worker_pb2.Hello:
    try:
        async with asyncio.timeout(_HELLO_SECONDS):
            first = await anext(frames, None)
    except TimeoutError:
        first = None
    if first is None or not first.HasField("hello"):
        raise ProtocolError("it did not begin with hello")
    greeting: worker_pb2.Hello = first.hello
    if greeting.protocol_version != PROTOCOL_VERSION:
        raise ProtocolError(
            f"it speaks version {greeting.protocol_version}, and the gateway speaks version "
            f"{PROTOCOL_VERSION}. Run matching releases on both sides"
        )
    return greeting


async def _converse(
    read: Callable[[], Coroutine[Any, Any, None]],
    outbox: Outbox[Any],
    gone: asyncio.Future[None],
    context: Context,
    envelope: Callable[[list[Any]], Any],
) -> None:
    """Read and write until the peer stops, the outbox is closed, or the peer is given up."""

    async def write() -> None:
        # A write fails once the peer has gone, and then what it sent last must still be read.
        with contextlib.suppress(grpc.aio.BaseError, grpc.RpcError):
            async for batch in outbox.batches():
                await context.write(envelope(batch))
            reader.cancel()

    # Not with the first write: if that is cancelled, gRPC sends the headers again with the status,
    # fails, and leaves the stream open.
    with contextlib.suppress(grpc.aio.BaseError, grpc.RpcError):
        await context.send_initial_metadata(())
    reader, writer = asyncio.create_task(read()), asyncio.create_task(write())
    try:
        await asyncio.wait([reader, gone], return_when=asyncio.FIRST_COMPLETED)
    finally:
        reader.cancel()
        writer.cancel()
        await asyncio.gather(reader, writer, return_exceptions=True)
    if not reader.cancelled():
        reader.result()
