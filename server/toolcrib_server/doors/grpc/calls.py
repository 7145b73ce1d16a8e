"""The three RPCs that call tools."""

import asyncio
import random
from collections.abc import Callable

import grpc

from toolcrib import (
    InvalidRequestError,
    LimitError,
    ToolcribError,
    ToolEvent,
    UnavailableError,
)
from toolcrib._protocol.limits import MIB, utf8_size
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.wire import encode_event, encode_result, result_size
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1 import types_pb2
from toolcrib_server.api.api import Api
from toolcrib_server.call.call import Call, CallRequest, decode_call
from toolcrib_server.doors.admission import internal_error
from toolcrib_server.doors.grpc.handlers import Context, parse
from toolcrib_server.doors.grpc.writing import Writer
from toolcrib_server.identity.caller import Caller
from toolcrib_server.tasks import Tasks

MAX_CALLS_A_STREAM = 4096

_MAX_IN_A_MESSAGE = 5000
_MAX_UNREAD_BYTES = 8 * MIB
"""No more calls are taken from a caller who is this far behind with the answers."""

_DRAIN_NOTICE_SECONDS = 2.0
"""How long a stream that was told to drain may stay open once it has no calls."""


class CallRpcs:
    def __init__(self, api: Api, max_stream_age: float | None) -> None:
        self._api = api
        self._pipeline = api.pipeline
        self._max_stream_age = max_stream_age
        self._draining = False
        self._on_drain: set[Callable[[], None]] = set()

    def drain(self) -> None:
        """Ask pipelined streams to end, which would otherwise keep the server from stopping."""
        self._draining = True
        for notify in self._on_drain:
            notify()

    def _traced(self, request: CallRequest, context: Context) -> CallRequest:
        """Not for CallTools, whose metadata names the span that happened to open the stream."""
        if self._pipeline.tracer and not request.traceparent:
            metadata = dict(context.invocation_metadata() or ())
            request.traceparent = str(metadata.get("traceparent", ""))
            request.tracestate = str(metadata.get("tracestate", ""))
        return request

    async def call_tool(
        self, caller: Caller, request: pb.CallToolRequest, context: Context
    ) -> pb.CallToolResponse:
        pipeline, sender = self._pipeline, caller
        caller = await self._api.auth.end_user(sender, request.as_user)
        decoded = self._traced(decode_call(request), context)
        with (
            self._api.auth.watch_end_user(sender, caller, request.as_user),
            pipeline.new_call(caller, decoded, deadline=context.time_remaining()) as call,
        ):
            return pb.CallToolResponse(result=encode_result(await pipeline.run(call)))

    async def stream_tool(
        self, caller: Caller, request: pb.StreamToolRequest, context: Context
    ) -> None:
        async def send(events: list[ToolEvent]) -> None:
            await writer.write(pb.StreamToolResponse(events=map(encode_event, events)))

        decoded = decode_call(request.call, answers_questions=not request.no_elicitation)
        sender, as_user = caller, request.call.as_user
        caller = await self._api.auth.end_user(sender, as_user)
        async with Writer(context) as writer:
            with (
                self._api.auth.watch_end_user(sender, caller, as_user),
                self._pipeline.new_call(
                    caller,
                    self._traced(decoded, context),
                    deadline=context.time_remaining(),
                    gather_chunks=request.gather_chunks,
                ) as call,
            ):
                result = await self._pipeline.follow(call, send)
                await writer.write(pb.StreamToolResponse(result=encode_result(result)))

    async def call_tools(self, caller: Caller, context: Context) -> None:
        stream = _PipelinedStream(self._api, caller, context)
        self._on_drain.add(stream.drain)
        if self._draining:  # Its key was being checked when the others were told.
            stream.drain()
        ageing = None
        if self._max_stream_age:
            # Streams that a restart opened together must not move together for ever.
            age = self._max_stream_age * random.uniform(0.9, 1.1)
            ageing = asyncio.get_running_loop().call_later(age, stream.ask_to_move)
        try:
            async with Writer(context) as writer:
                await stream.serve(writer)
        finally:
            if ageing:
                ageing.cancel()
            self._on_drain.discard(stream.drain)


Answer = types_pb2.ToolResult | pb.CallRefusal | None
"""None is the notice to drain."""


class _PipelinedStream:
    def __init__(self, api: Api, caller: Caller, context: Context) -> None:
        self._api = api
        self._pipeline = api.pipeline
        self._caller = caller
        self._context = context
        self._calls: dict[str, Call] = {}
        """Those whose answers are not yet written."""
        self._answers: Outbox[Answer] = Outbox()
        self._tasks = Tasks()
        self._reading: asyncio.Timeout | None = None
        self._read_until: float | None = None

    async def serve(self, writer: Writer) -> None:
        writing = asyncio.create_task(self._write(writer))
        try:
            await self._read()
            await self._tasks.wait()
            self._answers.close()
            await writing
        finally:
            for call in self._calls.values():
                call.cancel()
            writing.cancel()
            await asyncio.gather(writing, self._tasks.wait(), return_exceptions=True)
            for call in self._calls.values():
                call.release()

    def ask_to_move(self) -> None:
        self._answers.put(None)

    def drain(self) -> None:
        self.ask_to_move()
        self._read_until = asyncio.get_running_loop().time() + _DRAIN_NOTICE_SECONDS
        if self._reading and not self._reading.expired():
            self._reading.reschedule(self._read_until)

    async def _read(self) -> None:
        try:
            async with asyncio.timeout_at(self._read_until) as self._reading:
                while (data := await self._context.read()) is not grpc.aio.EOF:
                    message = parse(pb.CallToolsRequest, data)
                    if max(len(message.calls), len(message.cancel_call_ids)) > _MAX_IN_A_MESSAGE:
                        raise LimitError(
                            f"One message may start or cancel {_MAX_IN_A_MESSAGE:,} calls. "
                            "Send them in several."
                        )
                    for request in message.calls:
                        await self._start(request)
                    for call_id in message.cancel_call_ids:
                        if call := self._calls.get(call_id):
                            call.cancel()
                    await self._answers.wait_below(_MAX_UNREAD_BYTES)
        except TimeoutError:
            await self._tasks.wait()
            await self._answers.wait_below(1)
            raise UnavailableError("The gateway is stopping. Open a new stream.") from None
        finally:
            self._reading = None

    async def _start(self, message: pb.CallToolRequest) -> None:
        request = decode_call(message)
        if not request.call_id or request.call_id in self._calls:
            raise InvalidRequestError(
                "Each call on a CallTools stream needs a call_id that no unanswered call has."
            )
        try:
            if len(self._calls) >= MAX_CALLS_A_STREAM:
                raise LimitError(
                    f"{MAX_CALLS_A_STREAM:,} calls on this stream are unanswered. Wait for some."
                )
            caller, as_user = self._caller, message.as_user
            if as_user:
                caller = await self._api.auth.end_user(caller, as_user)
            call = self._calls[request.call_id] = self._pipeline.new_call(caller, request)
        except ToolcribError as error:
            self._api.auth.note_refusal(self._caller, "CallTools", error)
            self._refuse(request.call_id, error)
        else:
            self._tasks.start(self._answer(call, as_user))

    async def _answer(self, call: Call, as_user: str) -> None:
        try:
            with self._api.auth.watch_end_user(self._caller, call.caller, as_user):
                result = await self._pipeline.run(call)
        except ToolcribError as error:
            self._refuse(call.id, error)
        except Exception:
            self._refuse(call.id, internal_error(f"Call {call.id}", call_id=call.id))
        else:
            size = result_size(result) + sum(map(utf8_size, result.warnings))
            self._answers.put(encode_result(result), size)

    def _refuse(self, call_id: str, error: ToolcribError) -> None:
        refusal = pb.CallRefusal(call_id=call_id, reason=error.reason, message=str(error))
        self._answers.put(refusal, refusal.ByteSize())

    async def _write(self, writer: Writer) -> None:
        try:
            async for answers in self._answers.batches():
                response = pb.CallToolsResponse(
                    results=[a for a in answers if isinstance(a, types_pb2.ToolResult)],
                    refusals=[a for a in answers if isinstance(a, pb.CallRefusal)],
                    draining=any(answer is None for answer in answers),
                )
                # Before the write, since the caller may use an id again as soon as it has read it.
                answered = [self._calls.pop(a.call_id, None) for a in answers if a is not None]
                try:
                    await writer.write(response)
                finally:
                    for call in filter(None, answered):
                        call.release()
        finally:
            self._answers.close()
