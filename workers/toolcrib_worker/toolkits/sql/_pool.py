"""A pool that opens connections on demand and closes them when idle."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from toolcrib_worker import FairSemaphore
from toolcrib_worker.toolkits.sql._driver import Call
from toolcrib_worker.toolkits.sql._errors import ConnectionLostError
from toolcrib_worker.toolkits.sql._settings import SqlConfig

RECOVERY_SECONDS = 4

_RESERVE = 3
"""Connections past the default `pool_size`, for users whom others' long queries keep waiting."""


class Pooled(Protocol):
    clean: bool
    """Whether the next call may have it as it is."""
    reused: bool
    warnings: list[str]
    """What the database has warned the current call of."""

    async def recover(self) -> None:
        """Stop what is running and become clean, if that can be done in time."""

    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=Pooled)
T = TypeVar("T")


class Pool(Generic[Connection]):
    def __init__(self, connect: Callable[[], Awaitable[Connection]], config: SqlConfig) -> None:
        reserve = 0 if "pool_size" in config.model_fields_set else _RESERVE
        self._connect = connect
        self._slots = FairSemaphore(config.pool_size, reserve=reserve)
        self._idle_seconds = config.idle_timeout
        self._idle: deque[tuple[float, Connection]] = deque()
        """Each with the time at which it closes, the soonest first."""
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._recovering: set[asyncio.Task[None]] = set()
        self._closed = False

    def borrow(
        self, call: Call, opening: Callable[[Connection], Awaitable[T]]
    ) -> "_Loan[Connection, T]":
        """Lend a connection on which `opening` has run, for an `async with` block.

        A pooled connection may have died unnoticed. Then `opening` runs again on a new one, so it
        must change nothing.
        """
        return _Loan(self, call, opening)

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
            self._idle.pop()[1].close()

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
            connection.close()
        self._slots.release(user)

    def _schedule(self) -> None:
        if self._timer is None and self._idle:
            self._timer = self._loop.call_at(self._idle[0][0], self._expire)

    def _expire(self) -> None:
        self._timer = None
        while self._idle and self._idle[0][0] <= self._loop.time():
            self._idle.popleft()[1].close()
        self._schedule()


class _Loan(Generic[Connection, T]):
    def __init__(
        self, pool: Pool[Connection], call: Call, opening: Callable[[Connection], Awaitable[T]]
    ) -> None:
        self._pool = pool
        self._call = call
        self._user = call.user_id
        self._opening = opening

    async def __aenter__(self) -> tuple[Connection, T]:
        may_retry = True
        while True:
            connection = self._connection = await self._pool.acquire(self._user)
            connection.warnings.clear()
            try:
                return connection, await self._opening(connection)
            except BaseException as error:
                retry = may_retry and connection.reused and isinstance(error, ConnectionLostError)
                if retry:
                    self._pool.close_idle()  # They are older still.
                await self._pool.release(self._user, connection)
                if not retry:
                    raise
            may_retry = False

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for warning in () if failure else self._connection.warnings:
            self._call.warn(warning)
        await self._pool.release(self._user, self._connection)
