"""One call, from when it is sent to a worker until the worker ends it."""

import asyncio
import time
from collections.abc import Callable

from toolcrib import ToolEvent, ToolResult
from toolcrib._outbox import Outbox
from toolcrib.v1.worker_pb2 import GatewayFrame

CALL_CREDIT = 256 * 1024


class Flight:
    __slots__ = (
        "_outbox",
        "_owed",
        "credit",
        "grace",
        "movable",
        "number",
        "on_event",
        "overstayed",
        "result",
        "sent_at",
    )

    def __init__(
        self,
        number: int,
        outbox: Outbox[GatewayFrame],
        on_event: Callable[[ToolEvent, int], None],
        *,
        movable: bool,
    ) -> None:
        self.number = number
        self.result: asyncio.Future[ToolResult] = asyncio.get_running_loop().create_future()
        """Done, one way or another, once nobody waits for the call any more."""
        self.on_event = on_event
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
