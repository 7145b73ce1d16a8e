"""Changing data. Nothing is committed until its result has been checked, and nothing runs twice."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.postgres._connection import Connection
from toolcrib_worker.toolkits.postgres._errors import NEEDS_NO_TRANSACTION, READ_ONLY
from toolcrib_worker.toolkits.postgres._guard import check_reversible
from toolcrib_worker.toolkits.postgres._rows import Batch, fields_of
from toolcrib_worker.toolkits.postgres._settings import PostgresConfig
from toolcrib_worker.toolkits.postgres._statement import Statement
from toolcrib_worker.toolkits.postgres._types import Types
from toolcrib_worker.toolkits.postgres._wire import Bound, Wire
from toolcrib_worker.toolkits.sql._driver import (
    PREVIEW_LOCK_SECONDS,
    Call,
    Change,
    Database,
    Outcome,
    Transaction,
)
from toolcrib_worker.toolkits.sql._errors import (
    STANDBY,
    ConnectionLostError,
    ServerError,
    name_statement,
    uncountable,
)
from toolcrib_worker.toolkits.sql._pool import Pool
from toolcrib_worker.toolkits.sql._rows import Layout, Rows

_CHANGES_ROWS = {"INSERT", "UPDATE", "DELETE", "MERGE"}
"""The commands whose tag counts rows changed."""
_ROWS_CHANGED = Bound(
    b"""SELECT current_setting('track_counts'), coalesce(sum(
        pg_catalog.pg_stat_get_xact_tuples_inserted(oid)
        + pg_catalog.pg_stat_get_xact_tuples_updated(oid)
        + pg_catalog.pg_stat_get_xact_tuples_deleted(oid)), 0)
    FROM pg_catalog.pg_class WHERE relkind = 'r' AND oid >= 16384"""
)
"""In every table but the catalog's. It may include the session's earlier transactions."""
_MAY_COMMIT = ("call", "do")
_SET_READ_ONLY = "The server, the database, the role or this transaction is set to be read-only."


@dataclass(frozen=True, slots=True)
class Writer:
    database: Database[Statement]
    config: PostgresConfig
    pool: Pool[Connection]
    types: Types

    async def execute(self, transaction: Transaction[Statement], call: Call) -> Outcome:
        """Run one statement, outside a transaction if it needs that and no guard forbids it."""
        statement = transaction.changes[0].statement
        if transaction.guarded or statement.verb not in _MAY_COMMIT:
            try:
                return (await self.transact(transaction, call))[0]
            except ServerError as error:
                # The server says this before it does anything. With a context, it comes from within
                # a function, and would come again.
                if error.sqlstate != NEEDS_NO_TRANSACTION or "context" in error.data:
                    raise
                if transaction.guarded:
                    hint = "It cannot be undone, so leave out dry_run and max_affected."
                    error.data["hint"] = hint
                    raise
        return await self._execute_alone(transaction, call)

    async def transact(self, transaction: Transaction[Statement], call: Call) -> list[Outcome]:
        changes, outcomes = transaction.changes, list[Outcome]()
        room = self.config.max_bytes
        last_counted = None
        async with self._begun(transaction, call) as connection:
            wire = connection.wire
            if transaction.preview:
                wire.queue(b"SET LOCAL lock_timeout = '%ds'" % PREVIEW_LOCK_SECONDS)
                texts = [change.statement.text.decode() for change in changes]
                await check_reversible(connection, texts, self.config.allow_functions)
            for number, change in enumerate(changes, 1):
                limited = change.max_affected is not None
                # No query may come before SET TRANSACTION.
                counted = limited or (transaction.guarded and change.statement.verb != "set")
                # A query's tag counts what it returned, not what its WITH or its functions changed.
                queries = change.statement.verb in ("select", "with", "values", "table")
                try:
                    before = await _rows_changed(wire, needed=counted) if counted or queries else 0
                    await wire.start(await change.statement.bind(wire, self.types))
                    outcome = await self._outcome(connection, room)
                    if counted:
                        if limited or transaction.max_affected is not None:
                            _check_countable(outcome)
                        outcome = _counted(outcome, await _rows_changed(wire) - before, change)
                        last_counted = len(outcomes)
                    elif queries and outcome.command == "SELECT":
                        changed = await _rows_changed(wire, needed=False) - before
                        outcome = replace(outcome, affected=changed)
                except ToolError as error:
                    if isinstance(error, ServerError):
                        change.statement.explain(error)
                    if len(changes) > 1 and not isinstance(error, ConnectionLostError):
                        name_statement(error, number)
                    raise
                outcomes.append(outcome)
                room -= len(outcome.members())
            if last_counted is not None:
                before = await _rows_changed(wire)
                wire.queue(b"SET CONSTRAINTS ALL IMMEDIATE")  # Runs what a commit would.
                if deferred := await _rows_changed(wire) - before:
                    last = outcomes[last_counted]
                    total = last.affected + deferred
                    outcomes[last_counted] = _counted(last, total, changes[last_counted])
            transaction.check(outcomes)
            end = Bound(b"ROLLBACK" if transaction.dry_run else b"COMMIT")
            await wire.start(end, regardless=connection.reset)
            await wire.result()
            await connection.conclude()
        return outcomes

    async def _execute_alone(self, transaction: Transaction[Statement], call: Call) -> Outcome:
        statement, sent = transaction.changes[0].statement, False
        try:
            async with self._begun(transaction, call) as connection:
                wire = connection.wire
                bound = await statement.bind(wire, self.types)
                # Afterwards there will be no transaction in which to ask about the columns' types.
                layout = await self.types.layout(wire, fields_of(await wire.describe(bound)))
                connection.leave_transaction(self.database.time_limit(call))
                sent = True
                await wire.start(bound, regardless=connection.reset)
                outcome = await self._outcome(connection, self.config.max_bytes, layout)
                await connection.conclude()
                return outcome
        except ServerError as error:
            statement.explain(error)
            if sent:
                error.add_note("It ran outside a transaction: whatever it had committed stays.")
                error.retryable, error.outcome_unknown = False, error.code == "TIMEOUT"
            raise

    @asynccontextmanager
    async def _begun(
        self, transaction: Transaction[Statement], call: Call
    ) -> AsyncIterator[Connection]:
        async def begin(connection: Connection) -> None:
            # A round trip of its own, so that a dead connection is found before the write is sent.
            seconds = self.database.time_limit(call, preview=transaction.preview)
            text = " ".join(str(change.statement) for change in transaction.changes)
            await connection.begin(seconds, read_only=False, unchecked=text)
            await connection.wire.run()

        async with self.pool.borrow(call, begin) as (connection, _):
            try:
                yield connection
            except ConnectionLostError as error:
                raise error.during_write() from None
            except ServerError as error:
                if error.sqlstate == READ_ONLY:
                    error.data["hint"] = STANDBY if connection.standby else _SET_READ_ONLY
                raise

    async def _outcome(
        self, connection: Connection, max_bytes: int, layout: Layout | None = None
    ) -> Outcome:
        """Read a write to its end: a limit on what is returned must not cut the change short."""
        batch, max_rows, max_bytes = Batch(), self.config.max_rows, max(0, max_bytes)
        await batch.read(connection.wire, max_rows, max_bytes)
        await batch.skip_rest(connection.wire)
        await connection.wire.finish()
        returned = None
        if batch.fields:
            layout = layout or await self.types.layout(connection.wire, batch.fields)
            rows = layout.rows(batch.cells, batch.count)
            returned = Rows.within(rows, layout, max_rows, max_bytes)
        tag = batch.tag.decode()
        count = tag.rpartition(" ")[2]
        return Outcome(tag.rstrip("0123456789 "), int(count) if count.isdecimal() else 0, returned)


async def _rows_changed(wire: Wire, *, needed: bool = True) -> int:
    await wire.start(_ROWS_CHANGED)
    tracked, count = (await Batch().read_all(wire)).texts()
    await wire.finish()
    if needed and tracked != "on":
        raise ToolError(
            "dry_run and max_affected need the server's count of changed rows, so nothing was "
            "changed. Turn the server's setting track_counts on."
        )
    return int(count)


def _check_countable(outcome: Outcome) -> None:
    if outcome.command not in _CHANGES_ROWS | {"SELECT"}:
        raise uncountable(outcome.command)


def _counted(outcome: Outcome, changed: int, change: Change[Statement]) -> Outcome:
    """With the rows that cascades, triggers and WITH changed. Raises if they are too many."""
    # Only the tag counts the rows of a foreign table.
    affected = max(changed, outcome.affected) if outcome.command in _CHANGES_ROWS else changed
    change.check(affected)
    return replace(outcome, affected=affected)
