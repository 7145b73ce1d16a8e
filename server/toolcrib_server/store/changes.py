"""Telling caches what a transaction has changed, and how long they can be trusted."""

import asyncio
import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from toolcrib import UnavailableError

CUT_OFF = "This gateway is cut off from its store. Try again shortly."

_GRACE_SECONDS = 2.0
"""A lease that has just run out is waited for: a busy moment must not fail requests."""


class Change(NamedTuple):
    topic: str
    key: str


class Changes:
    def __init__(self) -> None:
        self.trusted_until = math.inf
        """On the monotonic clock. Past it, another replica may have made a change unheard."""
        self.on_gap: list[Callable[[], None]] = []
        """Called when changes may have been missed."""
        self._listeners: defaultdict[str, list[Callable[[str], None]]] = defaultdict(list)
        self._renewed = asyncio.Event()

    def listen(self, topic: str, listener: Callable[[str], None]) -> None:
        """It may hear of one change twice."""
        self._listeners[topic].append(listener)

    def announce(self, changes: Sequence[Change]) -> None:
        for topic, key in changes:
            for listener in self._listeners.get(topic, ()):
                listener(key)

    def forget_everything(self) -> None:
        for listener in self.on_gap:
            listener()

    def trust_until(self, when: float) -> None:
        self.trusted_until = when
        self._renewed.set()

    @property
    def cut_off(self) -> bool:
        return time.monotonic() > self.trusted_until + _GRACE_SECONDS

    async def renewed(self, patience: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while time.monotonic() > self.trusted_until:
                    self._renewed.clear()
                    await self._renewed.wait()
                return True
        return False

    async def catch_up(self) -> None:
        """Return once caches can be trusted. Raises `UnavailableError`."""
        # At least a moment, since it may be this process that was held up.
        if not await self.renewed(0.1 if self.cut_off else _GRACE_SECONDS):
            raise UnavailableError(CUT_OFF)
