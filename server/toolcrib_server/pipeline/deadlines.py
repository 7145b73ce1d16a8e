"""Timing calls out. Most end long before their time, and never need a timer of their own."""

import asyncio

from toolcrib_server.call.call import Call

_TICK_SECONDS = 1.0


class Deadlines:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._young: set[Call] = set()
        """Calls that get a timer at the next tick."""
        self._timers: dict[Call, asyncio.TimerHandle] = {}
        self._ticking = False

    def watch(self, call: Call) -> None:
        if call.timeout <= _TICK_SECONDS:
            return self._arm(call)
        self._young.add(call)
        if not self._ticking:
            self._ticking = True
            self._loop.call_later(_TICK_SECONDS, self._tick)
        return None

    def forget(self, call: Call) -> None:
        self._young.discard(call)
        if timer := self._timers.pop(call, None):
            timer.cancel()

    def _tick(self) -> None:
        self._ticking = False
        while self._young:
            self._arm(self._young.pop())

    def _arm(self, call: Call) -> None:
        self._timers[call] = self._loop.call_later(max(call.time_left, 0), call.time_out)
