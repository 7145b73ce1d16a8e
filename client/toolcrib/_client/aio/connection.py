"""Performing operations on a channel, and keeping its sessions open."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakSet

import grpc

from toolcrib._client import approvals, sessions
from toolcrib._client.aio.pipeline import Pipeline
from toolcrib._client.calls import Call
from toolcrib._client.link import Link, View, dial_async
from toolcrib._client.rpc import Operation, Rpc, advance
from toolcrib._client.sessions import Leases
from toolcrib._protocol.errors import InvalidRequestError, NotFoundError, UnavailableError
from toolcrib._protocol.models import ErrorCode, ToolEvent, ToolResult
from toolcrib.v1 import gateway_pb2 as pb

T = TypeVar("T")


@contextmanager
def own_cancellations_only() -> Iterator[None]:
    """gRPC raises `CancelledError` when a channel closes, in tasks that nobody cancelled."""
    try:
        yield
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise grpc.aio.AioRpcError(
            grpc.StatusCode.CANCELLED, grpc.aio.Metadata(), grpc.aio.Metadata(), "it was closed"
        ) from None


async def called(handler: Callable[[T], Any], value: T) -> Any:
    """What a handler returns, whether or not it is async."""
    outcome = handler(value)
    return await outcome if inspect.isawaitable(outcome) else outcome


class Connection:
    """The channel that a client and its sessions share, and the task that keeps them alive."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.pipeline = Pipeline(link, self._greeted_channel)
        self.streams: WeakSet[grpc.aio.Call] = WeakSet()
        self._channel: grpc.aio.Channel | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._leases = Leases()
        self._renewer: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()

    def channel(self) -> grpc.aio.Channel:
        if self._channel is None:
            if self.link.closed:
                raise UnavailableError("The client was closed.")
            self._channel = dial_async(self.link.locate(), self.link.tls)
            self._loop = asyncio.get_running_loop()
        self.check_loop()
        return self._channel

    def check_loop(self) -> None:
        if self._channel is not None and self._loop is not asyncio.get_running_loop():
            raise InvalidRequestError("This client belongs to another event loop. Make a new one.")

    async def _greeted_channel(self) -> grpc.aio.Channel:
        await self.run(sessions.greet(View(self.link, needs_session=False)))
        return self.channel()

    async def run(self, operation: Operation[T]) -> T:
        step = advance(operation, None)
        while isinstance(step, Rpc):
            method: grpc.aio.UnaryUnaryMultiCallable[bytes, Any] = self.channel().unary_unary(
                step.path, response_deserializer=step.response_type.FromString
            )
            try:
                with own_cancellations_only():
                    outcome = await method(
                        step.request,
                        timeout=step.timeout,
                        metadata=step.metadata(self.link),
                        wait_for_ready=step.wait_for_ready,
                    )
            except grpc.RpcError as error:
                outcome = error
            step = advance(operation, outcome)
        return step[0]

    def keep(self, view: View) -> None:
        if self._leases.add(view):
            self._changed.set()
        if self._renewer is None or self._renewer.done():
            self._renewer = asyncio.create_task(self._keep_alive(), name="toolcrib-keep-alive")

    async def release(self, view: View) -> None:
        self._leases.remove(view)
        await self.run(sessions.close_session(view))

    async def _keep_alive(self) -> None:
        while (seconds := self._leases.seconds_to_next_round()) is not None:
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
            await self._renew()

    async def _renew(self) -> None:
        for view in self._leases.take_due():
            await self.run(sessions.keep_alive(view))

    async def close(self) -> None:
        self.link.closed = True
        try:
            if self._renewer is not None:
                self._renewer.cancel()
                await asyncio.wait([self._renewer])
            await self.pipeline.close()
            for view in reversed(self._leases.open_views()):
                await self.release(view)
        finally:
            await self.disconnect()

    async def disconnect(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            # Older releases of grpcio leave a stream running when its channel closes.
            for stream in list(self.streams):
                stream.cancel()
            await channel.close(None)


class BoundScope:
    """A view on a connection, which opens its session when it is first needed."""

    def __init__(
        self,
        connection: Connection,
        request: pb.OpenSessionRequest | None,
        parent: "BoundScope | None" = None,
        as_user: str = "",
    ) -> None:
        self.connection = connection
        as_user = parent.view.as_user if parent else as_user
        self.view: View = View(connection.link, needs_session=request is not None, as_user=as_user)
        self._request = request
        self._parent = parent
        self._opening = asyncio.Lock()

    async def open(self) -> View:
        self.connection.check_loop()
        view = self.view
        if not view.ready or view.link.closed:
            async with self._opening:
                view.check_not_closed()
                if not view.ready and self._request is not None:
                    parent_id = (await self._parent.open()).session_id if self._parent else ""
                    opening = sessions.open_session(view, self._request, parent_id)
                    await self.connection.run(opening)
                    self.connection.keep(view)
        return view

    async def close(self) -> None:
        async with self._opening:
            await self.connection.release(self.view)

    async def decided(self, call: Call, result: ToolResult | None) -> bool:
        """Have `on_approval` decide, if the result asks for that. Then the call is sent again."""
        view, handler = self.view, self.view.link.on_approval
        if result is None or handler is None or result.error_code != ErrorCode.APPROVAL_REQUIRED:
            return False
        if request := await self.connection.run(approvals.own_to_decide(view, result)):
            await self.connection.run(
                approvals.relay(view, call, request, await called(handler, request))
            )
        return request is not None

    async def notice(self, event: ToolEvent) -> ToolEvent:
        """Have `on_elicit` answer, if the event is a question."""
        if event.kind == "elicit" and (handler := self.view.link.on_elicit):
            request = approvals.question_in(event)
            with suppress(NotFoundError):  # The call ended while the handler thought.
                await self.connection.run(
                    approvals.answer(self.view, request.id, await called(handler, request))
                )
        return event
