"""One thread, at which users take turns."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from toolcrib._process.fair import FairSemaphore
from toolcrib._process.loop_share import current_user

T = TypeVar("T")


class FairThread:
    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._turns = FairSemaphore(1)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def run(self, job: Callable[..., T], *arguments: object) -> T:
        """The thread's own queue is first come, first served, so jobs wait their turn here."""
        await self._turns.acquire(user := current_user.get())
        running = asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)
        running.add_done_callback(lambda _: self._turns.release(user))
        return await asyncio.shield(running)  # The thread is taken until it ends, in any case.
