"""One configured database: lending its connections, and reading from it."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar

from toolcrib_worker import FairSemaphore, ToolError
from toolcrib_worker.toolkits.sql.postgres._connection import Connection
from toolcrib_worker.toolkits.sql.postgres._errors import ConnectionLostError, ServerError
from toolcrib_worker.toolkits.sql.postgres._guard import check_read
from toolcrib_worker.toolkits.sql.postgres._pool import Pool
from toolcrib_worker.toolkits.sql.postgres._rows import Batch, Layout, fields_of, fitting
from toolcrib_worker.toolkits.sql.postgres._settings import MIB, PostgresConfig
from toolcrib_worker.toolkits.sql.postgres._statement import Statement
from toolcrib_worker.toolkits.sql.postgres._target import Target
from toolcrib_worker.toolkits.sql.postgres._types import Types
from toolcrib_worker.toolkits.sql.postgres._wire import MAX_CHUNK_ROWS

T = TypeVar("T")

_CHUNK_ROWS = 1000
_CHUNK_BYTES = MIB // 4
_CHUNK_SECONDS = 0.1
"""How long rows that have arrived may wait for others to fill their chunk."""


_RESERVE = 3
"""Connections past the default `pool_size`, for users whom others' long queries keep waiting."""


class Call(Protocol):
    """What the database needs to know of the call that it serves. A `Context` is one."""

    @property
    def user_id(self) -> str: ...

    @property
    def time_remaining(self) -> float: ...


@dataclass(slots=True)
class Rows:
    """A result, cut to its limits."""

    rows: list[bytes]
    truncated: bool
    layout: Layout

    @classmethod
    def of(cls, batch: Batch, layout: Layout, max_rows: int, max_bytes: int) -> "Rows":
        rows = layout.rows(batch)
        del rows[max_rows:]
        del rows[fitting(rows, max_bytes) :]
        # Reading stops only once it is past a limit, so whatever was left unread shows here too.
        return cls(rows, len(rows) < batch.count, layout)

    def members(self) -> bytes:
        """As the members of a JSON object."""
        return b'"rows":[%b],"row_count":%d,"truncated":%b,"columns":%b' % (
            b",".join(self.rows),
            len(self.rows),
            b"true" if self.truncated else b"false",
            self.layout.columns_json,
        )


class Database:
    def __init__(self, config: PostgresConfig, target: Target) -> None:
        self.config = config
        self.types = Types()
        reserve = 0 if "pool_size" in config.model_fields_set else _RESERVE
        self.pool = Pool(
            self._connect, FairSemaphore(config.pool_size, reserve=reserve), config.idle_timeout
        )
        self._target = target
        # A stream holds its connection for as long as its reader likes, so one is left to others.
        self._max_streams = max(1, config.pool_size - 1)
        self._streams: Counter[str] = Counter()

    async def _connect(self) -> Connection:
        connection = await Connection.open(self._target, self.config.timezone)
        self.types.forget()  # After a restore from a dump, the same numbers mean other types.
        return connection

    def time_limit(self, call: Call) -> float:
        """Just short of the call's own, so that the server can say that nothing was done."""
        left = call.time_remaining
        return min(left - min(0.1, left / 20), self.config.statement_timeout or math.inf)

    @asynccontextmanager
    async def borrow(
        self, call: Call, opening: Callable[[Connection], Awaitable[T]]
    ) -> AsyncIterator[tuple[Connection, T]]:
        """Lend a connection on which `opening` has run.

        A pooled connection may have died unnoticed. Then `opening` runs again on a new one, so it
        must change nothing.
        """
        may_retry = True
        while True:
            connection = await self.pool.acquire(call.user_id)
            try:
                try:
                    opened = await opening(connection)
                except ConnectionLostError:
                    if not (may_retry and connection.reused):
                        raise
                    may_retry = False
                    self.pool.close_idle()  # They are older still.
                    continue
                yield connection, opened
                return
            finally:
                await self.pool.release(call.user_id, connection)

    async def query(
        self,
        statement: Statement,
        call: Call,
        max_rows: int,
        max_bytes: int,
        *,
        own: bool = False,
    ) -> Rows:
        """Past a limit, the statement is cancelled. The toolkit's `own` SQL skips the guard."""

        async def start(connection: Connection) -> None:
            seconds = self.time_limit(call)
            if own:
                await connection.begin(seconds, read_only=True)
            else:
                await self._begin_checked(connection, statement, seconds)
            bound = await statement.bind(connection.wire, self.types)
            chunk_rows = min(max_rows + 1, MAX_CHUNK_ROWS)
            end = (b"ROLLBACK", *connection.reset)
            await connection.wire.start(bound, then=end, chunk_rows=chunk_rows)

        batch = Batch()
        try:
            async with self.borrow(call, start) as (connection, _):
                await batch.read(connection.wire, max_rows, max_bytes)
                if batch.ended:
                    await connection.conclude()
        except ServerError as error:
            statement.explain(error)
            raise
        layout = self.types.known_layout(batch.fields) or await self._learn(batch, call)
        rows = Rows.of(batch, layout, max_rows, max_bytes)
        if rows.truncated and not rows.rows:
            raise ToolError(
                f"The first row alone is larger than the limit of {max_bytes} bytes. "
                "Select fewer columns or part of a value, as with left(column, 1000).",
                code="TOO_LARGE",
            )
        return rows

    async def _begin_checked(
        self, connection: Connection, statement: Statement, seconds: float
    ) -> None:
        allowed = self.config.allow_functions
        await connection.begin(
            seconds, read_only=True, unchecked=str(statement) if allowed else None
        )
        await check_read(connection.wire, statement.text.decode(), allowed)

    async def _learn(self, batch: Batch, call: Call) -> Layout:
        async def look_up(connection: Connection) -> Layout:
            await connection.begin(self.time_limit(call), read_only=True)
            layout = await self.types.layout(connection.wire, batch.fields)
            await connection.wire.run(b"ROLLBACK")
            connection.clean = True
            return layout

        async with self.borrow(call, look_up) as (_, layout):
            return layout

    async def stream(self, statement: Statement, call: Call) -> AsyncGenerator[bytes, None]:
        """Yield rows, joined by commas. While this is suspended, the server waits."""
        if self._streams[call.user_id] >= self._max_streams:
            raise ToolError(
                f"You have {self._max_streams} streams open, which is all that pool_size allows. "
                "Try again when one has ended.",
                code="OVERLOADED",
                retryable=True,
            )

        async def start(connection: Connection) -> Layout:
            wire = connection.wire
            await self._begin_checked(connection, statement, self.time_limit(call))
            bound = await statement.bind(wire, self.types)
            # Once rows are flowing, the connection cannot be asked about their types.
            layout = await self.types.layout(wire, fields_of(await wire.describe(bound)))
            await wire.start(bound, then=(b"ROLLBACK", *connection.reset))
            return layout

        self._streams[call.user_id] += 1
        try:
            async with self.borrow(call, start) as (connection, layout):
                batch = Batch()
                while not batch.ended:
                    batch = Batch()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_CHUNK_SECONDS):
                            await batch.read(connection.wire, _CHUNK_ROWS - 1, _CHUNK_BYTES)
                    rows = layout.rows(batch)
                    while rows:
                        count = max(1, fitting(rows, 4 * _CHUNK_BYTES))
                        yield b",".join(rows[:count])
                        del rows[:count]
                await connection.conclude()
        except ServerError as error:
            statement.explain(error)
            raise
        finally:
            self._streams -= Counter([call.user_id])
