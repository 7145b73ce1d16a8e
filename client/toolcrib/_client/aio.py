"""`AsyncClient`: the shell for asyncio. A client belongs to the event loop that first uses it."""

import asyncio
import inspect
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

import grpc

from toolcrib._client import approvals, calls, operations
from toolcrib._client.admin import AsyncAdmin
from toolcrib._client.approvals import AsyncApprovals
from toolcrib._client.calls import Arguments, Call, StreamedCall
from toolcrib._client.connections import AsyncConnections
from toolcrib._client.dialing import dial_async
from toolcrib._client.endpoint import Locator
from toolcrib._client.groups import AsyncGroup, awaits
from toolcrib._client.library import AsyncPrompts, AsyncResources
from toolcrib._client.pipeline import Pipeline
from toolcrib._client.rpc import (
    ApprovalHandler,
    ElicitHandler,
    Leases,
    Link,
    Operation,
    Rpc,
    View,
    advance,
    leave_dead_connection,
    reconnect,
)
from toolcrib._client.runs import AsyncRuns
from toolcrib._client.state import AsyncState
from toolcrib._client.toolkits import AsyncToolkits
from toolcrib._errors import InvalidRequestError, NotFoundError, UnavailableError
from toolcrib._models import ErrorCode, ToolEvent, ToolResult
from toolcrib._tls import Tls
from toolcrib.v1 import gateway_pb2 as pb

T = TypeVar("T")


@contextmanager
def _own_cancellations_only() -> Iterator[None]:
    """gRPC raises `CancelledError` when a channel closes, in tasks that nobody cancelled."""
    try:
        yield
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise grpc.aio.AioRpcError(
            grpc.StatusCode.CANCELLED, grpc.aio.Metadata(), grpc.aio.Metadata(), "it was closed"
        ) from None


async def _called(handler: Callable[[T], Any], value: T) -> Any:
    """What a handler returns, whether or not it is async."""
    outcome = handler(value)
    return await outcome if inspect.isawaitable(outcome) else outcome


class _Connection:
    """The channel that a client and its sessions share, and the task that keeps them alive."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.pipeline = Pipeline(link, self._greeted_channel)
        self._channel: grpc.aio.Channel | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._leases = Leases()
        self._keeper: asyncio.Task[None] | None = None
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
        await self.run(operations.greet(View(self.link, needs_session=False)))
        return self.channel()

    async def run(self, operation: Operation[T]) -> T:
        step = advance(operation, None)
        while isinstance(step, Rpc):
            method: grpc.aio.UnaryUnaryMultiCallable[bytes, Any] = self.channel().unary_unary(
                step.path, response_deserializer=step.response_type.FromString
            )
            try:
                with _own_cancellations_only():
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
        if self._keeper is None or self._keeper.done():
            self._keeper = asyncio.create_task(self._keep_alive(), name="toolcrib-keep-alive")

    async def release(self, view: View) -> None:
        self._leases.remove(view)
        await self.run(operations.close_session(view))

    async def _keep_alive(self) -> None:
        while (seconds := self._leases.seconds_to_next_round()) is not None:
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
            await self._renew()

    async def _renew(self) -> None:
        for view in self._leases.take_due():
            await self.run(operations.keep_alive(view))

    async def close(self) -> None:
        self.link.closed = True
        try:
            if self._keeper is not None:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])
            await self.pipeline.close()
            for view in reversed(self._leases.open_views()):
                await self.release(view)
        finally:
            await self.disconnect()

    async def disconnect(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            await channel.close(None)


class _Scope:
    """A view on a connection, which opens its session when it is first needed."""

    def __init__(
        self,
        connection: _Connection,
        request: pb.OpenSessionRequest | None,
        parent: "_Scope | None" = None,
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
                    opening = operations.open_session(view, self._request, parent_id)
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
                approvals.relay(view, call, request, await _called(handler, request))
            )
        return request is not None

    async def notice(self, event: ToolEvent) -> ToolEvent:
        """Have `on_elicit` answer, if the event is a question."""
        if event.kind == "elicit" and (handler := self.view.link.on_elicit):
            request = approvals.question_in(event)
            with suppress(NotFoundError):  # The call ended while the handler thought.
                await self.connection.run(
                    approvals.answer(self.view, request.id, await _called(handler, request))
                )
        return event


class AsyncToolStream:
    """A call's events as they happen, then its `result`. Leaving the block cancels the call."""

    def __init__(self, scope: _Scope, call: Call, *, gather_chunks: bool) -> None:
        self._scope = scope
        self._stream = StreamedCall(scope.view.link, call, gather_chunks=gather_chunks)
        self._rpc: grpc.aio.UnaryStreamCall[Any, Any] | None = None
        self._messages: AsyncIterator[pb.StreamToolResponse] | None = None
        self._unread: deque[ToolEvent] = deque()

    @property
    def result(self) -> ToolResult:
        """How the call ended, once the events are read. CANCELLED if the block was left before."""
        return self._stream.result

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ToolEvent:
        while not self._unread:
            await self._start()
            if self._messages is None:
                raise StopAsyncIteration
            await self._read(self._messages)
        return await self._scope.notice(self._unread.popleft())

    async def close(self) -> None:
        """Cancel the call, unless it has ended."""
        self._stream.abandon()
        if self._rpc is not None:
            self._rpc.cancel()
            self._messages = None
            self._unread.clear()

    async def _start(self) -> None:
        if self._rpc is None and self._stream.call.result is None:
            await self._scope.open()
            self._send()

    def _send(self) -> None:
        connection, stream = self._scope.connection, self._stream
        self._rpc = connection.channel().unary_stream(
            calls.STREAM_TOOL,
            pb.StreamToolRequest.SerializeToString,
            pb.StreamToolResponse.FromString,
        )(
            stream.request(self._scope.view),
            timeout=stream.call.deadline,
            metadata=connection.link.metadata,
        )
        self._messages = aiter(self._rpc)

    async def _read(self, messages: AsyncIterator[pb.StreamToolResponse]) -> None:
        stream = self._stream
        try:
            with _own_cancellations_only():
                message = await anext(messages, None)
        except grpc.RpcError as error:
            self._messages = None
            connection = self._scope.connection
            await connection.run(leave_dead_connection(connection.link, error))
            if not stream.should_resend(error):
                return stream.end(error)
            await connection.run(reconnect(connection.link, stream.call.timeout))
            return self._send()
        if message is None:
            self._messages = None
            if await self._scope.decided(stream.call, stream.call.result):
                stream.start_again()
                return self._send()
            return stream.end(None)
        return self._unread.extend(stream.read(message))


class AsyncTools(AsyncGroup):
    """Finding and calling tools."""

    list = awaits(operations.list_tools)

    async def call(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        timeout: float | None = None,
        on_event: Callable[[ToolEvent], object] | None = None,
        run_id: str | None = None,
        thread_id: str | None = None,
        resource_id: str | None = None,
        approval_id: str | None = None,
    ) -> ToolResult:
        """As `Client.tools.call`. Concurrent calls share one stream, and `on_event` may be async.

        Cancelling the awaiting task cancels the tool.
        """
        call = Call(tool, arguments, timeout, run_id, thread_id, resource_id, approval_id)
        scope = self._scope
        if on_event is None and scope.view.link.on_elicit is None:
            view = await scope.open()
            while True:
                result = call.result or await scope.connection.pipeline.call(call.bind(view))
                if result.success or not await scope.decided(call, result):
                    return result
        async with AsyncToolStream(scope, call, gather_chunks=True) as events:
            async for event in events:
                if on_event:
                    await _called(on_event, event)
        return events.result

    def stream(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        timeout: float | None = None,
        run_id: str | None = None,
        thread_id: str | None = None,
        resource_id: str | None = None,
        approval_id: str | None = None,
    ) -> AsyncToolStream:
        """Call a tool and read its events at your own pace, in an `async with` block."""
        call = Call(tool, arguments, timeout, run_id, thread_id, resource_id, approval_id)
        return AsyncToolStream(self._scope, call, gather_chunks=False)


class AsyncSession:
    """A temporary scope. It opens on entering the block or on first use, and is kept alive."""

    def __init__(self, scope: _Scope) -> None:
        self._scope = scope
        self.toolkits = AsyncToolkits(scope)
        self.tools = AsyncTools(scope)
        self.state = AsyncState(scope)
        self.connections = AsyncConnections(scope)
        self.approvals = AsyncApprovals(scope)
        self.runs = AsyncRuns(scope)
        self.resources = AsyncResources(scope)
        self.prompts = AsyncPrompts(scope)

    @property
    def id(self) -> str:
        """The session's id. Empty until it opens, and for a client without a session."""
        return self._scope.view.session_id

    def session(
        self,
        toolkits: Iterable[Mapping[str, Any]] | None = None,
        *,
        inherit: bool = True,
        idle_timeout: float | None = None,
        record: bool = False,
        replay: str | None = None,
    ) -> "AsyncSession":
        """A session inside this one, on the same channel. See `Client.session`."""
        request = operations.session_request(toolkits, inherit, idle_timeout, record, replay)
        return AsyncSession(_Scope(self._scope.connection, request, self._scope))

    async def close(self) -> None:
        """End the session and delete its configurations."""
        await self._scope.close()

    async def __aenter__(self) -> Self:
        await self._scope.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncClient(AsyncSession):
    """`Client` for asyncio, with the same arguments and methods."""

    def __init__(
        self,
        address: str | None = None,
        key: str | None = None,
        *,
        session: bool = True,
        data_dir: str | os.PathLike[str] | None = None,
        tls: Tls | None = None,
        reconnect_timeout: float = 3.0,
        on_approval: ApprovalHandler | None = None,
        on_elicit: ElicitHandler | None = None,
    ) -> None:
        connection = _Connection(
            Link(Locator(address, key, data_dir, tls), reconnect_timeout, on_approval, on_elicit)
        )
        super().__init__(_Scope(connection, operations.session_request() if session else None))
        self.admin = AsyncAdmin(self._scope)

    def as_user(self, user_id: str) -> AsyncSession:
        """The saved scope of one of this backend's end users, on the same channel."""
        if not user_id:  # On the wire, no id means the backend itself.
            raise InvalidRequestError("An end user's id cannot be empty.")
        return AsyncSession(_Scope(self._scope.connection, None, as_user=user_id))

    async def close(self) -> None:
        """Close the sessions that are still open, and the channel."""
        await self._scope.connection.close()

    async def __aenter__(self) -> Self:
        try:
            return await super().__aenter__()
        except BaseException:
            await self._scope.connection.disconnect()
            raise
