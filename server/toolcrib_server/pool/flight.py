"""One call, from when it is sent to a worker until the worker ends it."""

import asyncio
import time
from typing import Protocol

from toolcrib import ToolEvent, ToolResult
from toolcrib._outbox import Outbox
from toolcrib.v1.worker_pb2 import Answer, Ask, GatewayFrame, Span
from toolcrib_server.access.redaction import Redactor

CALL_CREDIT = 256 * 1024


class Listener(Protocol):
    """The call that a flight is for."""

    id: str

    def on_event(self, event: ToolEvent, cost: int) -> None: ...

    def on_span(self, span: Span, redact: Redactor) -> None: ...

    def on_ask(self, flight: "Flight", ask: Ask) -> None:
        """It must lead to `flight.answer`, unless the call ends first."""


class Flight:
    __slots__ = (
        "_outbox",
        "_owed",
        "credit",
        "grace",
        "listener",
        "movable",
        "number",
        "open_asks",
        "overstayed",
        "result",
        "sent_at",
    )

    def __init__(
        self,
        number: int,
        outbox: Outbox[GatewayFrame],
        listener: Listener,
        *,
        movable: bool,
    ) -> None:
        self.number = number
        self.result: asyncio.Future[ToolResult] = asyncio.get_running_loop().create_future()
        """Done, one way or another, once nobody waits for the call any more."""
        self.listener = listener
        self.open_asks = 0
        self.credit = CALL_CREDIT
        self.movable = movable
        """It changes nothing and has streamed nothing, so it may be sent again."""
        self.sent_at = time.monotonic()
        self.grace: asyncio.TimerHandle | None = None
        self.overstayed = False
        """It was cancelled, and ran on past the grace period."""
        self._outbox = outbox
        self._owed = 0

    def repay(self, cost: int) -> None:
        """Give back the credit of events that have left the gateway's memory."""
        self._owed += cost
        if self._owed >= CALL_CREDIT // 4 and not self.result.done():
            self._outbox.put(GatewayFrame(call=self.number, credit=self._owed))
            self.credit += self._owed
            self._owed = 0

    def answer(self, answer: Answer) -> None:
        self.open_asks -= 1
        if not self.result.done():
            self._outbox.put(GatewayFrame(call=self.number, answer=answer), answer.ByteSize())
