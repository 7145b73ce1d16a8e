"""`crib.tools`: making a call, and reading its events."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

import grpc

from toolcrib._client import calls
from toolcrib._client.aio.connection import BoundScope, called, own_cancellations_only
from toolcrib._client.calls import Call, StreamedCall, list_tools
from toolcrib._client.encoding import Arguments
from toolcrib._client.rpc import AsyncGroup, awaits, leave_dead_connection, reconnect
from toolcrib._protocol.models import ToolEvent, ToolResult
from toolcrib.v1 import gateway_pb2 as pb


class AsyncToolStream:
    """A call's events as they happen, then its `result`. Leaving the block cancels the call."""

    def __init__(self, scope: BoundScope, call: Call, *, gather_chunks: bool) -> None:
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
        connection.streams.add(self._rpc)
        self._messages = aiter(self._rpc)

    async def _read(self, messages: AsyncIterator[pb.StreamToolResponse]) -> None:
        stream = self._stream
        try:
            with own_cancellations_only():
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

    list = awaits(list_tools)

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
                    await called(on_event, event)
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
