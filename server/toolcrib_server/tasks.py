"""Background tasks that have an owner."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from toolcrib import UnavailableError

log = logging.getLogger(__name__)


class Tasks:
    """Keeps tasks alive, reports their failures, and awaits them when it closes."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def repeat(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        """Run a chore at intervals. One that fails is tried again at the next."""

        async def forever() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await chore()
                except UnavailableError:
                    pass  # The store has logged why.
                except Exception:
                    log.exception("The chore %s failed", chore.__qualname__)

        self.start(forever())

    async def wait(self, timeout: float | None = None) -> None:
        """Wait for the tasks that run now."""
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def close(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await self.wait()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)
