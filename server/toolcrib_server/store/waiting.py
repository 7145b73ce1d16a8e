"""Waiting for another request, perhaps on another replica, to change a row."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from toolcrib_server.store.changes import Changes

T = TypeVar("T")

_LOOK_AGAIN_SECONDS = 5
"""Time alone can change what a row means."""


class Waiting:
    def __init__(self, changes: Changes, topic: str) -> None:
        self._waiters: dict[str, set[asyncio.Event]] = {}
        changes.listen(topic, self._wake)
        changes.on_gap.append(self._wake_all)

    async def until(self, key: str, look: Callable[[], Awaitable[T | None]]) -> T:
        """Call `look` now and after each change of `key`, until it finds something."""
        changed = asyncio.Event()
        waiters = self._waiters.setdefault(key, set())
        waiters.add(changed)
        try:
            while (found := await look()) is None:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                        await changed.wait()
                changed.clear()
            return found
        finally:
            waiters.remove(changed)
            if not waiters:
                del self._waiters[key]

    def _wake(self, key: str) -> None:
        for changed in self._waiters.get(key, ()):
            changed.set()

    def _wake_all(self) -> None:
        for key in self._waiters:
            self._wake(key)
