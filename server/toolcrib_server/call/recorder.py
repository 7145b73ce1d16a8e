"""The events of a call that is being recorded."""

from toolcrib import ToolEvent
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES

MAX_BYTES = MAX_PAYLOAD_BYTES


class EventRecorder:
    def __init__(self) -> None:
        self.events: list[ToolEvent] = []
        self.overflowed = False
        self._size = 0

    def add(self, event: ToolEvent, cost: int, *, fits: bool) -> None:
        self._size += cost
        if self._size > MAX_BYTES or not fits:
            self.overflowed = True
            self.events.clear()
        elif not self.overflowed:
            self.events.append(event)
