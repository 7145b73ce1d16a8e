"""`crib.tools`: making a call, and reading its events."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import grpc

from toolcrib._client import calls
from toolcrib._client.blocking.connection import BoundScope
from toolcrib._client.calls import Call, StreamedCall, list_tools
from toolcrib._client.encoding import Arguments
from toolcrib._client.rpc import Group, blocks, leave_dead_connection, reconnect
from toolcrib._protocol.models import ToolEvent, ToolResult
from toolcrib.v1 import gateway_pb2 as pb


class ToolStream:
    """A call's events as they happen, then its `result`. Leaving the block cancels the call."""

    def __init__(self, scope: BoundScope, call: Call, *, gather_chunks: bool) -> None:
        self._scope = scope
        self._stream = StreamedCall(scope.view.link, call, gather_chunks=gather_chunks)
        self._rpc: Any = None
        self._events: Iterator[ToolEvent] = iter(())

    @property
    def result(self) -> ToolResult:
        """How the call ended, once the events are read. CANCELLED if the block was left before."""
        return self._stream.result

    def __enter__(self) -> Self:
        if self._rpc is None and self._stream.call.result is None:
            self._scope.open()
            self._send()
            self._events = self._read()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ToolEvent:
        return next(self.__enter__()._events)

    def close(self) -> None:
        """Cancel the call, unless it has ended."""
        self._stream.abandon()
        if self._rpc is not None:
            self._rpc.cancel()
            self._events = iter(())

    def _send(self) -> None:
        connection, stream = self._scope.connection, self._stream
        method: grpc.UnaryStreamMultiCallable[Any, Any] = connection.channel().unary_stream(
            calls.STREAM_TOOL,
            pb.StreamToolRequest.SerializeToString,
            pb.StreamToolResponse.FromString,
        )
        self._rpc = method(
            stream.request(self._scope.view),
            timeout=stream.call.deadline,
            metadata=connection.link.metadata,
        )

    def _read(self) -> Iterator[ToolEvent]:
        scope, stream = self._scope, self._stream
        while True:
            try:
                for message in self._rpc:
                    yield from map(scope.notice, stream.read(message))
            except grpc.RpcError as error:
                scope.connection.run(leave_dead_connection(scope.connection.link, error))
                if not stream.should_resend(error):
                    return stream.end(error)
                scope.connection.run(reconnect(scope.connection.link, stream.call.timeout))
            else:
                if not scope.decided(stream.call, stream.call.result):
                    return stream.end(None)
                stream.start_again()
            self._send()


class Tools(Group):
    """Finding and calling tools."""

    list = blocks(list_tools)

    def call(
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
        """Call a tool and wait for its result. A streaming tool's chunks are a list in `data`.

        `arguments` is a mapping, or JSON text that is sent unchanged. `timeout` is in seconds. A
        tool's failure is a result; a failure to reach the gateway raises `UnavailableError`.
        """
        call = Call(tool, arguments, timeout, run_id, thread_id, resource_id, approval_id)
        scope = self._scope
        if on_event is None and scope.view.link.on_elicit is None:
            view = scope.open()
            while True:
                result = call.result or scope.connection.run(
                    calls.call_tool(view.link, call.bind(view))
                )
                if result.success or not scope.decided(call, result):
                    return result
        with ToolStream(scope, call, gather_chunks=True) as events:
            for event in events:
                if on_event:
                    on_event(event)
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
    ) -> ToolStream:
        """Call a tool and read its events at your own pace, in a `with` block."""
        call = Call(tool, arguments, timeout, run_id, thread_id, resource_id, approval_id)
        return ToolStream(self._scope, call, gather_chunks=False)
