"""Concurrent calls on one CallTools stream.

A gRPC message costs far more than a call inside it, so calls that are waiting travel together. A
call costs one future, and a timer if it has a timeout; the only tasks are a stream's reader and its
writer.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import grpc

from toolcrib._client.calls import Call, broken
from toolcrib._client.link import Link
from toolcrib._client.rpc import path_of
from toolcrib._protocol import status, wire
from toolcrib._protocol.errors import ToolcribError, UnavailableError
from toolcrib._protocol.models import ToolResult
from toolcrib._protocol.outbox import Outbox
from toolcrib.v1 import gateway_pb2 as pb

_CALL_TOOLS = path_of(pb.CallToolsRequest.DESCRIPTOR)


class _PendingCall:
    """A call that awaits its answer."""

    __slots__ = ("answer", "call", "moved", "sent", "stream")

    def __init__(self, call: Call, answer: "asyncio.Future[ToolResult]", stream: "_Stream") -> None:
        self.call = call
        self.answer = answer
        self.stream = stream
        self.sent = False
        """Set before the write begins: from then on the call may have run."""
        self.moved = False
        """A call changes streams once at most, so a gateway that drops each cannot hold it."""

    def expire(self) -> None:
        if not self.answer.done():
            self.answer.set_result(self.call.timed_out(sent=self.sent))
            self.stream.withdraw(self)

    def fail(self, cause: ToolcribError, *, sent: bool) -> None:
        if not self.answer.done():
            self.answer.set_exception(self.call.cut_short(cause, sent=sent))


class _Stream:
    """One RPC and the calls that it owes an answer."""

    def __init__(self) -> None:
        self.tickets: dict[str, _PendingCall] = {}
        self.outbox: Outbox[str] = Outbox()
        """The ids of calls to send and of calls to cancel. A withdrawn call is skipped."""
        self.retired = False
        """It gets no new calls."""
        self._cancelled: set[str] = set()

    def add(self, ticket: _PendingCall) -> None:
        call = ticket.call
        self.tickets[call.id] = ticket
        self.outbox.put(call.id, call.size)

    def withdraw(self, ticket: _PendingCall) -> None:
        """Stop waiting for a call, and stop the call."""
        if self.tickets.pop(ticket.call.id, None) and ticket.sent:
            self._cancelled.add(ticket.call.id)
            self.outbox.put(ticket.call.id)
        self.close_if_done()

    def close_if_done(self) -> None:
        """Not before, since a call can be cancelled only on its own stream."""
        if self.retired and not self.tickets:
            self.outbox.close()

    def take_unsent(self) -> list[_PendingCall]:
        movable = [t for t in self.tickets.values() if not t.sent and not t.moved]
        return [self.tickets.pop(ticket.call.id) for ticket in movable]

    def pack(self, call_ids: list[str]) -> pb.CallToolsRequest:
        calls, cancels = [], []
        for call_id in call_ids:
            if ticket := self.tickets.get(call_id):
                # A cancelled caller withdraws its ticket only when its task next runs.
                if not ticket.answer.done():
                    ticket.sent = True
                    calls.append(ticket.call.request)
            elif call_id in self._cancelled:
                self._cancelled.remove(call_id)
                cancels.append(call_id)
        return pb.CallToolsRequest(calls=calls, cancel_call_ids=cancels)

    def unpack(self, message: pb.CallToolsResponse) -> None:
        for result in message.results:
            ticket = self.tickets.pop(result.call_id, None)
            if ticket and not ticket.answer.done():
                ticket.answer.set_result(wire.decode_result(result))
        for refusal in message.refusals:
            if ticket := self.tickets.pop(refusal.call_id, None):
                ticket.fail(status.from_reason(refusal.reason, refusal.message), sent=False)

    def fail(self, cause: ToolcribError) -> None:
        while self.tickets:
            _, ticket = self.tickets.popitem()
            ticket.fail(cause, sent=ticket.sent)


class Pipeline:
    """Sends calls on its current stream, and opens another when that one drains or breaks.

    `connect` gives a channel on which the gateway has just answered. Calls wait for it, so those
    that meet an absent gateway or a bad key are known not to have been sent.
    """

    def __init__(self, link: Link, connect: Callable[[], Awaitable[grpc.aio.Channel]]) -> None:
        self._link = link
        self._connect = connect
        self._current: _Stream | None = None
        self._tasks: dict[asyncio.Task[None], _Stream] = {}

    async def call(self, call: Call) -> ToolResult:
        loop = asyncio.get_running_loop()
        stream = self._current or self._start()
        ticket = _PendingCall(call, loop.create_future(), stream)
        stream.add(ticket)
        deadline = call.deadline
        timer = None if deadline is None else loop.call_later(deadline, ticket.expire)
        try:
            return await ticket.answer
        except asyncio.CancelledError:
            ticket.stream.withdraw(ticket)
            raise
        finally:
            if timer is not None:
                timer.cancel()

    async def close(self) -> None:
        self._current = None
        for task, stream in self._tasks.items():
            stream.fail(UnavailableError("The client was closed."))
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _start(self) -> _Stream:
        self._current = stream = _Stream()
        task = asyncio.create_task(self._serve(stream), name="toolcrib-calls")
        self._tasks[task] = stream
        task.add_done_callback(self._tasks.pop)
        return stream

    def _retire(self, stream: _Stream) -> None:
        stream.retired = True
        if self._current is stream:
            self._current = None

    def _move_unsent(self, stream: _Stream) -> None:
        self._retire(stream)
        for ticket in stream.take_unsent():
            ticket.moved = True
            ticket.stream = self._current or self._start()
            ticket.stream.add(ticket)

    async def _serve(self, stream: _Stream) -> None:
        cause = broken(self._link, None)
        try:
            channel = await self._connect()
            try:
                await self._exchange(channel, stream)
            except grpc.RpcError as error:
                explain = Link.explain if status.reason_of(error) else broken
                cause = explain(self._link, error)
            self._move_unsent(stream)
        except ToolcribError as error:
            cause = error
        finally:
            self._retire(stream)
            stream.fail(cause)

    async def _exchange(self, channel: grpc.aio.Channel, stream: _Stream) -> None:
        rpc: grpc.aio.StreamStreamCall[Any, pb.CallToolsResponse] = channel.stream_stream(
            _CALL_TOOLS, pb.CallToolsRequest.SerializeToString, pb.CallToolsResponse.FromString
        )(metadata=self._link.metadata)
        writer = asyncio.create_task(_write(rpc, stream), name="toolcrib-calls-writer")
        try:
            async for message in rpc:
                stream.unpack(message)
                if message.draining:
                    self._move_unsent(stream)
                stream.close_if_done()
        finally:
            rpc.cancel()
            writer.cancel()
            await asyncio.wait([writer])


async def _write(
    rpc: "grpc.aio.StreamStreamCall[pb.CallToolsRequest, pb.CallToolsResponse]", stream: _Stream
) -> None:
    # The reader meets the same failure, and reports it.
    with suppress(grpc.RpcError, asyncio.InvalidStateError):
        await rpc.wait_for_connection()
        async for call_ids in stream.outbox.batches():
            if rpc.done():
                return
            await rpc.write(stream.pack(call_ids))
        await rpc.done_writing()
