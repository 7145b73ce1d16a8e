"""One running call's way back to the gateway, paced by its credit."""

import asyncio
import threading
from collections import deque
from typing import Any

from toolcrib import ErrorCode, ToolEvent, ToolResult
from toolcrib._formats import json_text
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, MIB, describe_size, utf8_size
from toolcrib._protocol.models import EventKind
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.wire import decode_result, encode_event, encode_result, result_size
from toolcrib._protocol.worker import MAX_OPEN_ASKS, MAX_SPAN_BYTES, MAX_SPANS_A_CALL, event_cost
from toolcrib.v1.worker_pb2 import Answer, Ask, Span, WorkerFrame
from toolcrib_worker._sdk.errors import TOOL_CODES, ToolError
from toolcrib_worker._sdk.link import CallFacts

_MAX_NOTICE_BACKLOG = MIB
"""Progress, status and log events are dropped while the reader is this far behind."""

_MAX_BACKLOG = 2 * MAX_PAYLOAD_BYTES


class RunningCall:
    def __init__(
        self,
        number: int,
        facts: CallFacts,
        outbox: Outbox[WorkerFrame],
        *,
        credit: int,
        wants_events: bool,
    ) -> None:
        self.facts = facts
        self.task: asyncio.Task[None] | None = None
        self.started = False
        """A task that is cancelled before its first step would never run, and so never answer."""
        self._number = number
        self._outbox = outbox
        self._credit = credit
        self._wants_events = wants_events
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._waiting: deque[tuple[ToolEvent, int]] = deque()
        self._backlog = 0
        self._lock = threading.Lock()
        self._caught_up: asyncio.Event | None = None
        self._finished = False
        self._spans = 0
        self._asked = 0
        self._asks: dict[int, asyncio.Future[Answer]] = {}
        self._ask_turns: asyncio.Semaphore | None = None

    def report(self, kind: EventKind, data_json: str) -> None:
        if not self._wants_events or self._finished:
            return
        cost = event_cost(data_json)
        if kind != "artifact" and self._backlog + cost > _MAX_NOTICE_BACKLOG:
            return
        if cost > MAX_PAYLOAD_BYTES or self._backlog + cost > _MAX_BACKLOG:
            raise ToolError(
                f"An artifact may hold {describe_size(MAX_PAYLOAD_BYTES)}, and twice that may wait "
                "for the reader. Send less, or stream it in chunks.",
                code=ErrorCode.TOO_LARGE,
            )
        self._queue(ToolEvent(kind, data_json), cost)
        if threading.get_ident() == self._loop_thread:
            self._send_waiting()
        else:
            self._loop.call_soon_threadsafe(self._send_waiting)

    def send_span(self, span: Span) -> None:
        """Safe from any thread."""
        if threading.get_ident() != self._loop_thread:
            self._loop.call_soon_threadsafe(self.send_span, span)
        elif not self._finished and self._spans < MAX_SPANS_A_CALL:
            self._spans += 1
            if (size := span.ByteSize()) <= MAX_SPAN_BYTES:
                self._outbox.put(
                    WorkerFrame(call=self._number, span=span), size, self.facts.user_id
                )

    async def send_chunk(self, data_json: str) -> None:
        if not self.facts.cancelled:
            self._queue(ToolEvent("chunk", data_json), event_cost(data_json))
            self._send_waiting()
            # A generator that never awaits would otherwise keep the stream's writer from running.
            await asyncio.sleep(0)
            await self._catch_up()
        if self.facts.cancelled:
            raise asyncio.CancelledError  # This is how a generator in a thread learns of it.

    async def ask(self, method: str, params_json: str) -> Any:
        if (size := utf8_size(params_json)) > MAX_PAYLOAD_BYTES:
            message = f"{method} was given more than {describe_size(MAX_PAYLOAD_BYTES)}."
            raise ToolError(message, code=ErrorCode.TOO_LARGE)
        self._ask_turns = self._ask_turns or asyncio.Semaphore(MAX_OPEN_ASKS)
        await self._ask_turns.acquire()
        if self._finished or self.facts.cancelled:
            self._ask_turns.release()
            raise ToolError(f"{method} works only while its call runs.")
        self._asked += 1
        waiting = self._asks[self._asked] = self._loop.create_future()
        ask = Ask(id=self._asked, method=method, params_json=params_json)
        self._outbox.put(WorkerFrame(call=self._number, ask=ask), size, self.facts.user_id)
        answer = await waiting
        if answer.error_code:
            code = answer.error_code if answer.error_code in TOOL_CODES else ErrorCode.TOOL_ERROR
            raise ToolError(answer.error, code=code)
        if answer.HasField("tool_result"):
            return decode_result(answer.tool_result)
        return json_text.loads(answer.result_json or "null")

    def answer(self, answer: Answer) -> None:
        if self._ask_turns and (waiting := self._asks.pop(answer.id, None)):
            self._ask_turns.release()
            if not waiting.done():
                waiting.set_result(answer)

    def _drop_asks(self) -> None:
        """The gateway answers nothing for a call that has ended, and a thread may be waiting."""
        for number in list(self._asks):
            self.answer(Answer(id=number, error_code="CANCELLED", error="The call has ended."))

    def add_credit(self, amount: int) -> None:
        self._credit += amount
        self._send_waiting()

    def cancel(self) -> None:
        self.facts.cancelled = True
        self._send_waiting()
        if self.task and self.started:
            self.task.cancel()
        self._drop_asks()

    async def finish(self, result: ToolResult) -> None:
        """Send the result, after the events that came before it."""
        self._finished = True
        if self._waiting:
            self._send_waiting()
            await self._catch_up()
        self.send_result(result)

    def send_result(self, result: ToolResult) -> None:
        self._finished = True
        self._drop_asks()
        frame = WorkerFrame(call=self._number, result=encode_result(result))
        self._outbox.put(frame, result_size(result), self.facts.user_id)

    def _queue(self, event: ToolEvent, cost: int) -> None:
        with self._lock:
            self._waiting.append((event, cost))
            self._backlog += cost

    def _send_waiting(self) -> None:
        while self._waiting and (self._credit > 0 or self.facts.cancelled):
            with self._lock:
                event, cost = self._waiting.popleft()
                self._backlog -= cost
            if not self.facts.cancelled:
                self._credit -= cost
                frame = WorkerFrame(call=self._number, event=encode_event(event))
                self._outbox.put(frame, cost, self.facts.user_id)
        if self._caught_up and not self._waiting:
            self._caught_up.set()

    async def _catch_up(self) -> None:
        while self._waiting:
            self._caught_up = asyncio.Event()
            await self._caught_up.wait()
