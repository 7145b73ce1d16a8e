"""A pool that opens connections on demand and closes them when idle."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from toolcrib_worker import FairSemaphore
from toolcrib_worker.toolkits.sql.postgres._connection import Connection


class Pool:
    def __init__(
        self,
        connect: Callable[[], Awaitable[Connection]],
        slots: FairSemaphore,
        idle_seconds: float,
    ) -> None:
        self._connect = connect
        self._slots = slots
        self._idle_seconds = idle_seconds
        self._idle: deque[tuple[float, Connection]] = deque()
        """Each with the time at which it closes, the soonest first."""
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._recovering: set[asyncio.Task[None]] = set()
        self._closed = False

    async def acquire(self, user: str) -> Connection:
        """Waits its turn when all are busy. The call's deadline bounds that wait."""
        await self._slots.acquire(user)
        try:
            # The newest, so that those which a burst opened grow old and close.
            return self._idle.pop()[1] if self._idle else await self._connect()
        except BaseException:
            self._slots.release(user)
            raise

    async def release(self, user: str, connection: Connection) -> None:
        if connection.clean:
            return self._put_back(user, connection)
        # In a task of its own: a call that is cancelled again must not leave its query running.
        recovery = asyncio.create_task(self._recover(user, connection))
        self._recovering.add(recovery)
        recovery.add_done_callback(self._recovering.discard)
        return await asyncio.shield(recovery)

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop()[1].wire.close()

    async def aclose(self) -> None:
        self._closed = True
        self.close_idle()
        if self._timer:
            self._timer.cancel()
        await asyncio.gather(*self._recovering)

    async def _recover(self, user: str, connection: Connection) -> None:
        try:
            await connection.recover()
        finally:
            self._put_back(user, connection)

    def _put_back(self, user: str, connection: Connection) -> None:
        if connection.clean and not self._closed:
            connection.reused = True
            self._idle.append((self._loop.time() + self._idle_seconds, connection))
            self._schedule()
        else:
            connection.wire.close()
        self._slots.release(user)

    def _schedule(self) -> None:
        if self._timer is None and self._idle:
            self._timer = self._loop.call_at(self._idle[0][0], self._expire)

    def _expire(self) -> None:
        self._timer = None
        while self._idle and self._idle[0][0] <= self._loop.time():
            self._idle.popleft()[1].wire.close()
        self._schedule()
