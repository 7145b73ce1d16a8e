"""One configured database: lending its connections, and reading from it."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import suppress

from toolcrib_worker.toolkits.postgres import _guard
from toolcrib_worker.toolkits.postgres._catalog import PostgresCatalog
from toolcrib_worker.toolkits.postgres._connection import Connection
from toolcrib_worker.toolkits.postgres._errors import STALE_PLAN
from toolcrib_worker.toolkits.postgres._rows import Batch, fields_of
from toolcrib_worker.toolkits.postgres._settings import PostgresConfig
from toolcrib_worker.toolkits.postgres._statement import Statement
from toolcrib_worker.toolkits.postgres._target import Target
from toolcrib_worker.toolkits.postgres._types import Types
from toolcrib_worker.toolkits.postgres._wire import MAX_CHUNK_ROWS, Bound
from toolcrib_worker.toolkits.postgres._writes import Writer
from toolcrib_worker.toolkits.sql._driver import (
    MAX_PLAN_LINES,
    Call,
    Database,
    DeclaredRead,
    Outcome,
    Transaction,
)
from toolcrib_worker.toolkits.sql._errors import ServerError, writes_in_a_read
from toolcrib_worker.toolkits.sql._placeholders import Params
from toolcrib_worker.toolkits.sql._pool import Pool
from toolcrib_worker.toolkits.sql._rows import (
    CHUNK_BYTES,
    CHUNK_ROWS,
    CHUNK_SECONDS,
    Layout,
    Rows,
    chunks_of,
)
from toolcrib_worker.toolkits.sql._settings import MAX_RESULT_BYTES

Start = Callable[[Connection, int], Awaitable[None]]
"""Sends a statement, whose rows are to come in chunks of the given size."""

_NO_JIT = Statement("SET LOCAL jit = off")
"""With thousands of tables, the server would spend seconds compiling a query of the catalog."""

_RELATIVE_TIME = re.compile(rb"(?i)\b(now|today|tomorrow|yesterday)\b(?!\()")


class Postgres(Database[Statement]):
    config: PostgresConfig

    def __init__(self, config: PostgresConfig, target: Target) -> None:
        super().__init__(config)
        self.types = Types()
        self.pool = Pool(self._connect, config)
        self._target = target
        self._reads = _guard.ReadGuard(config.allow_functions)
        self._writer = Writer(self, config, self.pool, self.types)

    async def _connect(self) -> Connection:
        connection = await Connection.open(self._target, self.config.timezone)
        self.types.forget()  # After a restore from a dump, the same numbers mean other types.
        return connection

    def statement(self, sql: str, params: Params | None) -> Statement:
        return Statement(sql, params)

    def catalog(self, call: Call) -> PostgresCatalog:
        async def select(statement: Statement, max_rows: int) -> Rows:
            start = self._in_transaction([_NO_JIT, statement], call, pure=True)
            return await self._fetch(statement, start, call, max_rows, MAX_RESULT_BYTES)

        return PostgresCatalog(select)

    async def transact(self, transaction: Transaction[Statement], call: Call) -> list[Outcome]:
        return await self._writer.transact(transaction, call)

    async def execute(self, transaction: Transaction[Statement], call: Call) -> Outcome:
        return await self._writer.execute(transaction, call)

    async def query(self, statement: Statement, call: Call, max_rows: int = 0) -> Rows:
        async def start(connection: Connection, chunk_rows: int) -> None:
            await self._begin_checked(connection, statement, self.time_limit(call))
            await self._start_last(connection, statement, chunk_rows)

        max_rows = max_rows or self.config.max_rows
        return await self._fetch(statement, start, call, max_rows, self.config.max_bytes)

    async def explain(self, sql: str, params: Params | None, call: Call, analyze: bool) -> Rows:
        prefix = b"EXPLAIN (ANALYZE, BUFFERS) " if analyze else b"EXPLAIN (ANALYZE false) "
        return await self.query(Statement(sql, params, prefix=prefix), call, MAX_PLAN_LINES)

    async def prepare(self, statement: Statement, call: Call, *, writes: bool) -> bool:
        if not writes and (command := _guard.write_in(statement.text.decode())):
            raise writes_in_a_read(command)

        async def begin(connection: Connection) -> None:
            await connection.begin(self.time_limit(call), read_only=True)

        async with self.pool.borrow(call, begin) as (connection, _):
            try:
                await connection.wire.describe(await statement.bind(connection.wire, self.types))
            except ServerError as error:
                statement.explain(error)
                raise
            return not writes and await _guard.is_pure(connection, statement.text.decode())

    async def read(self, read: DeclaredRead[Statement], call: Call) -> Rows:
        """One pure statement is one round trip, unless a pooler is between."""
        statement, config = read.statements[-1], self.config
        in_transaction = self._in_transaction(read.statements, call, pure=read.pure)

        async def start(connection: Connection, chunk_rows: int) -> None:
            if not (read.pure and len(read.statements) == 1 and connection.direct):
                return await in_transaction(connection, chunk_rows)
            await connection.make_read_only(self.time_limit(call))
            bound = await statement.bind(connection.wire, self.types, in_transaction=False)
            name = await connection.prepared(bound) if _keeps_its_meaning(bound) else b""
            return await connection.wire.start(bound, chunk_rows=chunk_rows, name=name)

        async def start_afresh(connection: Connection, chunk_rows: int) -> None:
            if connection.direct:
                connection.clean = False
                await connection.forget_prepared()
            await start(connection, chunk_rows)

        try:
            return await self._fetch(statement, start, call, config.max_rows, config.max_bytes)
        except ServerError as error:
            # A table has changed under the prepared statement, and so have its columns or types.
            if error.sqlstate != STALE_PLAN and not error.sqlstate.startswith("42"):
                raise
        return await self._fetch(statement, start_afresh, call, config.max_rows, config.max_bytes)

    def _in_transaction(self, statements: Sequence[Statement], call: Call, *, pure: bool) -> Start:
        """For SQL that is the toolkit's or the operator's own, and so skips the guard."""

        async def start(connection: Connection, chunk_rows: int) -> None:
            wire, text = connection.wire, None if pure else " ".join(map(str, statements))
            await connection.begin(self.time_limit(call), read_only=True, unchecked=text)
            for statement in statements[:-1]:
                await wire.start(await statement.bind(wire, self.types))
                await wire.finish()
            await self._start_last(connection, statements[-1], chunk_rows)

        return start

    async def _start_last(self, connection: Connection, last: Statement, chunk_rows: int) -> None:
        bound = await last.bind(connection.wire, self.types)
        end = (b"ROLLBACK", *connection.reset)
        await connection.wire.start(bound, then=end, chunk_rows=chunk_rows)

    async def _fetch(
        self, statement: Statement, start: Start, call: Call, max_rows: int, max_bytes: int
    ) -> Rows:
        """Past a limit, the statement is cancelled."""

        async def first_rows(connection: Connection) -> Batch:
            batch = Batch()
            await start(connection, min(max_rows + 1, MAX_CHUNK_ROWS))
            await batch.read(connection.wire, 0, 0)  # Until now, a dead connection may not show.
            return batch

        try:
            async with self.pool.borrow(call, first_rows) as (connection, batch):
                await batch.read(connection.wire, max_rows, max_bytes)
                if batch.ended:
                    await connection.conclude()
        except ServerError as error:
            statement.explain(error)
            raise
        layout = self.types.known_layout(batch.fields) or await self._learn(batch, call)
        rows = layout.rows(batch.cells, batch.count)
        return Rows.within(rows, layout, max_rows, max_bytes).at_least_one(max_bytes)

    async def _begin_checked(
        self, connection: Connection, statement: Statement, seconds: float
    ) -> None:
        allowed = self.config.allow_functions
        await connection.begin(
            seconds, read_only=True, unchecked=str(statement) if allowed else None
        )
        await self._reads.check(connection, statement.text)

    async def _learn(self, batch: Batch, call: Call) -> Layout:
        async def look_up(connection: Connection) -> Layout:
            await connection.begin(self.time_limit(call), read_only=True)
            layout = await self.types.layout(connection.wire, batch.fields)
            await connection.wire.run(b"ROLLBACK")
            connection.clean = True
            return layout

        async with self.pool.borrow(call, look_up) as (_, layout):
            return layout

    async def stream(self, statement: Statement, call: Call) -> AsyncGenerator[bytes, None]:
        async def start(connection: Connection) -> Layout:
            wire = connection.wire
            await self._begin_checked(connection, statement, self.time_limit(call))
            bound = await statement.bind(wire, self.types)
            # Once rows are flowing, the connection cannot be asked about their types.
            layout = await self.types.layout(wire, fields_of(await wire.describe(bound)))
            await wire.start(bound, then=(b"ROLLBACK", *connection.reset))
            return layout

        try:
            async with self.pool.borrow(call, start) as (connection, layout):
                batch = Batch()
                while not batch.ended:
                    batch = Batch()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(CHUNK_SECONDS):
                            await batch.read(connection.wire, CHUNK_ROWS - 1, CHUNK_BYTES)
                    for chunk in chunks_of(layout.rows(batch.cells, batch.count)):
                        yield chunk
                await connection.conclude()
        except ServerError as error:
            statement.explain(error)
            raise


def _keeps_its_meaning(statement: Bound) -> bool:
    """The server infers a parameter's type, and reads a date such as 'today', only in preparing."""
    return 0 not in (statement.types or ()) and not _RELATIVE_TIME.search(statement.sql)
