"""One call, from when it is sent to a worker until the worker ends it."""

import asyncio
import time
from typing import Protocol

from toolcrib import ToolEvent, ToolResult
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, utf8_size
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.wire import decode_event
from toolcrib._protocol.worker import CALL_METHOD, MAX_OPEN_ASKS, event_cost
from toolcrib.v1 import types_pb2
from toolcrib.v1.worker_pb2 import Answer, Ask, GatewayFrame, Span
from toolcrib_server.identity.redaction import Redactor
from toolcrib_server.pool.failures import ProtocolError

CALL_CREDIT = 256 * 1024


class Recipient(Protocol):
    """The call that a flight is for."""

    id: str

    def on_event(self, event: ToolEvent, cost: int) -> None: ...

    def on_result(self, result: ToolResult) -> None: ...

    def on_span(self, span: Span, redact: Redactor) -> None: ...

    def on_ask(self, flight: "InFlightCall", ask: Ask) -> None:
        """It must lead to `flight.answer`, unless the call ends first."""


class InFlightCall:
    __slots__ = (
        "_credit",
        "_open_asks",
        "_outbox",
        "_owed",
        "grace",
        "inner_calls",
        "movable",
        "number",
        "overstayed",
        "recipient",
        "result",
        "sent_at",
    )

    def __init__(
        self,
        number: int,
        outbox: Outbox[GatewayFrame],
        recipient: Recipient,
        *,
        movable: bool,
    ) -> None:
        self.number = number
        self.result: asyncio.Future[ToolResult] = asyncio.get_running_loop().create_future()
        """Done, one way or another, once nobody waits for the call any more."""
        self.recipient = recipient
        self.movable = movable
        """It changes nothing and has streamed nothing, so it may be sent again."""
        self.sent_at = time.monotonic()
        self.grace: asyncio.TimerHandle | None = None
        self.overstayed = False
        """It was cancelled, and ran on past the grace period."""
        self.inner_calls: frozenset[int] = frozenset()
        """The asks whose tools it waits for. Meanwhile an inner call may use its place."""
        self._outbox = outbox
        self._open_asks = 0
        self._credit = CALL_CREDIT
        self._owed = 0

    def take_event(self, message: types_pb2.ToolEvent, redact: Redactor) -> None:
        """Raises `ProtocolError`."""
        data_json = message.data_json
        cost = event_cost(data_json)
        if self._credit <= 0:
            raise ProtocolError("it sent an event without credit")
        if cost > MAX_PAYLOAD_BYTES and utf8_size(data_json) > MAX_PAYLOAD_BYTES:
            raise ProtocolError("it sent an event past the size limit")
        self._credit -= cost
        event = decode_event(message)
        if event is None or event.kind == "elicit" or self.result.done():  # Questions are asks.
            self.repay(cost)
            return
        self.movable = False
        if event.kind in ("log", "status", "progress"):
            event.data_json = redact.json(event.data_json)
        self.recipient.on_event(event, cost)

    def take_ask(self, ask: Ask) -> None:
        """Raises `ProtocolError`."""
        if not self.result.done():
            self._open_asks += 1
            if self._open_asks > MAX_OPEN_ASKS:
                raise ProtocolError(f"a call has more than {MAX_OPEN_ASKS} unanswered asks")
            self.movable = False  # It may have stored something.
            if ask.method == CALL_METHOD:
                self.inner_calls |= {ask.id}
            self.recipient.on_ask(self, ask)

    def repay(self, cost: int) -> None:
        """Give back the credit of events that have left the gateway's memory."""
        self._owed += cost
        if self._owed >= CALL_CREDIT // 4 and not self.result.done():
            self._outbox.put(GatewayFrame(call=self.number, credit=self._owed))
            self._credit += self._owed
            self._owed = 0

    def answer(self, answer: Answer) -> None:
        self._open_asks -= 1
        self.inner_calls -= {answer.id}
        if not self.result.done():
            self._outbox.put(GatewayFrame(call=self.number, answer=answer), answer.ByteSize())
