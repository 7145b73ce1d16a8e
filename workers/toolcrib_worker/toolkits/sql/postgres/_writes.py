"""Changing data. Nothing is committed until its result has been checked, and nothing runs twice."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from toolcrib_worker import ToolError, to_json
from toolcrib_worker.toolkits.sql.postgres._connection import Connection
from toolcrib_worker.toolkits.sql.postgres._database import Call, Database, Rows
from toolcrib_worker.toolkits.sql.postgres._errors import (
    NEEDS_NO_TRANSACTION,
    ConnectionLostError,
    ServerError,
)
from toolcrib_worker.toolkits.sql.postgres._rows import Batch, Layout, fields_of
from toolcrib_worker.toolkits.sql.postgres._statement import Statement
from toolcrib_worker.toolkits.sql.postgres._wire import Bound, Wire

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


@dataclass(frozen=True, slots=True)
class Change:
    statement: Statement
    max_affected: int | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    command: str
    affected: int
    returned: Rows | None

    def members(self) -> bytes:
        """As the members of a JSON object."""
        text = b'"affected":%d,"command":%b' % (self.affected, to_json(self.command).encode())
        return b"%b,%b" % (text, self.returned.members()) if self.returned else text


async def execute(database: Database, change: Change, call: Call, *, dry_run: bool) -> Outcome:
    """Run one statement, outside a transaction if it needs that and no guard forbids it."""
    guarded = dry_run or change.max_affected is not None
    if guarded or change.statement.verb not in _MAY_COMMIT:
        try:
            return (await transact(database, [change], call, dry_run=dry_run))[0]
        except ServerError as error:
            # The server says this before it does anything. With a context, it comes from within a
            # function, and would come again.
            if error.sqlstate != NEEDS_NO_TRANSACTION or "context" in error.data:
                raise
            if guarded:
                error.data["hint"] = "It cannot be undone, so leave out dry_run and max_affected."
                raise
    return await _execute_alone(database, change.statement, call)


async def transact(
    database: Database, changes: Sequence[Change], call: Call, *, dry_run: bool
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    room = database.config.max_bytes
    last_counted = None
    statements = [change.statement for change in changes]
    async with _transaction(database, statements, call) as connection:
        wire = connection.wire
        for number, change in enumerate(changes, 1):
            # No query may come before SET TRANSACTION.
            counted = change.max_affected is not None or (
                dry_run and change.statement.verb != "set"
            )
            try:
                before = await _rows_changed(wire) if counted else 0
                await wire.start(await change.statement.bind(wire, database.types))
                outcome = await _outcome(database, connection, room)
                if counted:
                    outcome = _counted(outcome, await _rows_changed(wire) - before, change)
                    last_counted = len(outcomes)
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
            wire.queue(
                b"SET CONSTRAINTS ALL IMMEDIATE"
            )  # Runs the checks and triggers of a commit.
            if deferred := await _rows_changed(wire) - before:
                last = outcomes[last_counted]
                total = last.affected + deferred
                outcomes[last_counted] = _counted(last, total, changes[last_counted])
        await wire.start(Bound(b"ROLLBACK" if dry_run else b"COMMIT"), regardless=connection.reset)
        await wire.result()
        await connection.conclude()
    return outcomes


def name_statement(error: ToolError, number: int) -> None:
    """Say which of a transaction's statements failed."""
    note = f"That was statement {number}. The whole transaction changed nothing."
    error.data = (error.data or {}) | {"statement": number}
    if isinstance(error, ServerError):
        error.add_note(note)
    else:
        error.args = (f"{error} {note}",)


async def _execute_alone(database: Database, statement: Statement, call: Call) -> Outcome:
    sent = False
    try:
        async with _transaction(database, [statement], call) as connection:
            wire = connection.wire
            bound = await statement.bind(wire, database.types)
            # Afterwards there will be no transaction in which to ask about the columns' types.
            layout = await database.types.layout(wire, fields_of(await wire.describe(bound)))
            connection.leave_transaction(database.time_limit(call))
            sent = True
            await wire.start(bound, regardless=connection.reset)
            outcome = await _outcome(database, connection, database.config.max_bytes, layout)
            await connection.conclude()
            return outcome
    except ServerError as error:
        statement.explain(error)
        if sent:
            error.add_note("It ran outside a transaction: whatever it had committed stays.")
            error.retryable, error.outcome_unknown = False, error.code == "TIMEOUT"
        raise


@asynccontextmanager
async def _transaction(
    database: Database, statements: Sequence[Statement], call: Call
) -> AsyncIterator[Connection]:
    async def begin(connection: Connection) -> None:
        # A round trip of its own, so that a dead connection is found before the write is sent.
        seconds, text = database.time_limit(call), " ".join(map(str, statements))
        await connection.begin(seconds, read_only=False, unchecked=text)
        await connection.wire.run()

    async with database.borrow(call, begin) as (connection, _):
        try:
            yield connection
        except ConnectionLostError as error:
            raise error.during_write() from None


async def _outcome(
    database: Database, connection: Connection, max_bytes: int, layout: Layout | None = None
) -> Outcome:
    """Read a write to its end: a limit on what is returned must not cut the change short."""
    batch, max_rows, max_bytes = Batch(), database.config.max_rows, max(0, max_bytes)
    await batch.read(connection.wire, max_rows, max_bytes)
    await batch.skip_rest(connection.wire)
    await connection.wire.finish()
    returned = None
    if batch.fields:
        layout = layout or await database.types.layout(connection.wire, batch.fields)
        returned = Rows.of(batch, layout, max_rows, max_bytes)
    tag = batch.tag.decode()
    count = tag.rpartition(" ")[2]
    return Outcome(tag.rstrip("0123456789 "), int(count) if count.isdecimal() else 0, returned)


async def _rows_changed(wire: Wire) -> int:
    await wire.start(_ROWS_CHANGED)
    tracked, count = (await Batch().read_all(wire)).texts()
    await wire.finish()
    if tracked != "on":
        raise ToolError(
            "dry_run and max_affected need the server's count of changed rows, so nothing was "
            "changed. Turn the server's setting track_counts on."
        )
    return int(count)


def _counted(outcome: Outcome, changed: int, change: Change) -> Outcome:
    """With the rows that cascades, triggers and WITH changed. Raises if they are too many."""
    # Only the tag counts the rows of a foreign table.
    affected = max(changed, outcome.affected) if outcome.command in _CHANGES_ROWS else changed
    if (most := change.max_affected) is not None:
        if outcome.command not in _CHANGES_ROWS | {"SELECT"}:
            raise ToolError(
                f"PostgreSQL does not count the rows that {outcome.command} changes, so "
                "max_affected cannot be checked. It was rolled back. Use it with INSERT, UPDATE, "
                "DELETE or MERGE."
            )
        if affected > most:
            raise ToolError(
                f"The statement affected {affected} rows, more than max_affected ({most}), and was "
                "rolled back. Check its WHERE clause. Cascades and triggers count too.",
                data={"affected": affected, "max_affected": most},
            )
    return replace(outcome, affected=affected)
