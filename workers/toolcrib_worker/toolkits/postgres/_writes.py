"""Changing data. Nothing is committed until its result has been checked, and nothing runs twice."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from toolcrib_worker import ToolError, to_json
from toolcrib_worker.toolkits.postgres._connection import Connection
from toolcrib_worker.toolkits.postgres._database import Database, Rows
from toolcrib_worker.toolkits.postgres._errors import (
    NEEDS_NO_TRANSACTION,
    ConnectionLostError,
    ServerError,
)
from toolcrib_worker.toolkits.postgres._rows import Batch, Layout, fields_of
from toolcrib_worker.toolkits.postgres._statement import Statement
from toolcrib_worker.toolkits.postgres._wire import Bound

_COUNTED = {"INSERT", "UPDATE", "DELETE", "MERGE"}
"""The commands whose count is of rows changed. A SELECT's is not, whatever its WITH may do."""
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


async def execute(
    database: Database, change: Change, time_remaining: float, *, dry_run: bool
) -> Outcome:
    """Run one statement, outside a transaction if it needs that and no guard forbids it."""
    guarded = dry_run or change.max_affected is not None
    if guarded or change.statement.verb not in _MAY_COMMIT:
        try:
            return (await transact(database, [change], time_remaining, dry_run=dry_run))[0]
        except ServerError as error:
            # The server says this before it does anything. With a context, it comes from within a
            # function, and would come again.
            if error.sqlstate != NEEDS_NO_TRANSACTION or "context" in error.data:
                raise
            if guarded:
                error.data["hint"] = "It cannot be undone, so leave out dry_run and max_affected."
                raise
    return await _execute_alone(database, change.statement, time_remaining)


async def transact(
    database: Database, changes: Sequence[Change], time_remaining: float, *, dry_run: bool
) -> list[Outcome]:
    outcomes = []
    room = database.config.max_bytes
    async with _transaction(database, time_remaining) as connection:
        wire = connection.wire
        for number, change in enumerate(changes, 1):
            try:
                await wire.start(await change.statement.bind(wire, database.types))
                outcome = await _outcome(database, connection, room)
                _check_count(outcome, change.max_affected)
            except ToolError as error:
                if isinstance(error, ServerError):
                    change.statement.explain(error)
                if len(changes) > 1 and not isinstance(error, ConnectionLostError):
                    name_statement(error, number)
                raise
            outcomes.append(outcome)
            room -= len(outcome.members())
        if dry_run:
            wire.queue(b"SET CONSTRAINTS ALL IMMEDIATE")  # Checks what a commit would.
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


async def _execute_alone(
    database: Database, statement: Statement, time_remaining: float
) -> Outcome:
    sent = False
    try:
        async with _transaction(database, time_remaining) as connection:
            wire = connection.wire
            bound = await statement.bind(wire, database.types)
            # Afterwards there will be no transaction in which to ask about the columns' types.
            layout = await database.types.layout(wire, fields_of(await wire.describe(bound)))
            connection.leave_transaction(database.time_limit(time_remaining))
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
async def _transaction(database: Database, time_remaining: float) -> AsyncIterator[Connection]:
    async def begin(connection: Connection) -> None:
        # A round trip of its own, so that a dead connection is found before the write is sent.
        connection.begin(database.time_limit(time_remaining), read_only=False)
        await connection.wire.run()

    async with database.borrow(begin) as (connection, _):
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


def _check_count(outcome: Outcome, max_affected: int | None) -> None:
    if max_affected is None:
        return
    if outcome.command not in _COUNTED:
        raise ToolError(
            f"PostgreSQL does not count the rows that {outcome.command} changes, so max_affected "
            "cannot be checked. It was rolled back. Use it with INSERT, UPDATE, DELETE or MERGE."
        )
    if outcome.affected > max_affected:
        raise ToolError(
            f"The statement affected {outcome.affected} rows, more than max_affected "
            f"({max_affected}), and was rolled back. Check its WHERE clause.",
            data={"affected": outcome.affected, "max_affected": max_affected},
        )
