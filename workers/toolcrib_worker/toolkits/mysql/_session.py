"""A session on the server, which each call finds as the first one did."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.mysql._guard import CHANGES, READS, Counter, Guard, Reach
from toolcrib_worker.toolkits.mysql._settings import MysqlConfig
from toolcrib_worker.toolkits.mysql._values import Zone, layout_of
from toolcrib_worker.toolkits.mysql._wire import Wire, literal
from toolcrib_worker.toolkits.sql._driver import Outcome, Transaction
from toolcrib_worker.toolkits.sql._errors import (
    MAX_FIELD_CHARS,
    MAX_WARNINGS,
    ServerError,
    writes_in_a_read,
)
from toolcrib_worker.toolkits.sql._statement import Statement
from toolcrib_worker.toolkits.sql._threaded import Result, Row, Session

_NOT_ROLLED_BACK = "1196"
_MISREAD_VALUE = "1292"
_RECORDS = re.compile(rb": *(\d+)")
"""The first figure of a summary, in any of the server's languages. One row has no summary."""
_WRITE_IN_A_READ = 1792
_MAX_SERVER_SECONDS = 86_400


@dataclass(frozen=True)
class Conventions:
    """What statements and values are read under. Resetting a session would lose some of it."""

    is_mariadb: bool
    sql_mode: str
    timezone: str
    zone: Zone
    max_seconds: float
    """The account's own limit on a statement."""

    @classmethod
    def of(cls, wire: Wire, timezone: str | None) -> "Conventions":
        if timezone:
            wire.select(f"SET time_zone = {literal('+00:00' if timezone == 'UTC' else timezone)}")
        limit = "@@max_statement_time" if wire.is_mariadb else "@@max_execution_time / 1000"
        [[modes, name, seconds]] = wire.select(f"SELECT @@sql_mode, @@time_zone, {limit}")
        # This one makes quotes of brackets, which the guard does not follow.
        sql_mode = ",".join(mode for mode in (modes or "").split(",") if mode != "MSSQL")
        return cls(wire.is_mariadb, sql_mode, name, Zone(wire), float(seconds) or math.inf)


class MysqlSession(Session):
    def __init__(self, config: MysqlConfig) -> None:
        super().__init__()
        self._config = config
        self._wire: Wire | None = None
        self._reaches: dict[Statement, Reach] = {}

    def open(self, dial: Callable[[], Wire], known: Conventions | None) -> None:
        self._dial = dial
        self._wire = dial()
        self._guard = Guard(self._wire, self._config.allow_functions)
        self.conventions = known or Conventions.of(self._wire, self._config.timezone)

    @property
    def wire(self) -> Wire:
        assert self._wire is not None
        return self._wire

    @property
    def busy(self) -> bool:
        return super().busy or self.wire.unread

    def begin(self, seconds: float, lock_seconds: float, *, read_only: bool, alone: bool) -> None:
        usual = self.conventions
        # For when the worker is gone. The worker acts sooner, since SLEEP() swallows this limit.
        limit = min(seconds + 1, usual.max_seconds, _MAX_SERVER_SECONDS)
        settings = {
            "sql_mode": literal(usual.sql_mode),
            "time_zone": literal(usual.timezone),
            "autocommit": 1,
            "sql_select_limit": 2**64 - 1,
            "net_write_timeout": math.ceil(limit),
        }
        if usual.is_mariadb:
            settings["max_statement_time"] = f"{limit:.3f}"
        else:
            settings["max_execution_time"] = math.ceil(limit * 1000)
        if lock_seconds < math.inf:
            settings |= dict.fromkeys(
                ["lock_wait_timeout", "innodb_lock_wait_timeout"], lock_seconds
            )
        assignments = ", ".join(f"{name} = {value}" for name, value in settings.items())
        self.reusable = False
        self.wire.select(f"SET NAMES utf8mb4, {assignments}")
        if not alone:
            self.wire.select(f"START TRANSACTION READ {'ONLY' if read_only else 'WRITE'}")
        self.reusable = not alone  # A reset undoes neither USE nor SET ROLE.

    def check_read(self, statement: Statement) -> None:
        self._guard.check_read(statement)

    def prepare(self, statement: Statement, *, writes: bool) -> None:
        if not writes and statement.verb not in READS:
            raise writes_in_a_read(statement.verb)
        self.wire.select(f"SET @statement = {literal(statement.text())}")
        try:
            self.wire.select("PREPARE toolcrib FROM @statement", statement)
        except ServerError as error:
            if error.data["code"] == _WRITE_IN_A_READ:
                raise writes_in_a_read(statement.verb) from None
            raise

    def check_reversible(self, transaction: Transaction[Statement]) -> bool:
        needed = transaction.guarded or len(transaction.changes) > 1
        statements = [change.statement for change in transaction.changes if needed]
        self._reaches = {each: self._guard.check_reversible(each) for each in statements}
        return needed

    def start(self, statement: Statement) -> Result:
        self._fields = self.wire.start(statement.text(literal), statement)
        self._affected = self.wire.affected_rows()
        if statement.verb == "insert":  # ON DUPLICATE KEY UPDATE counts a changed row twice.
            if not self.wire.summary:
                self._affected = min(self._affected, 1)
            elif records := _RECORDS.search(self.wire.summary):
                self._affected = min(self._affected, int(records[1]))
        layout = layout_of(self._fields, self.conventions.zone, self.warnings)

        def fetch(count: int) -> Sequence[Row]:
            rows = self.wire.fetch(count)
            self._fetched += len(rows)
            if len(rows) < count:
                self._conclude(statement)
            return rows

        self._fetched = 0
        return Result(fetch, lambda: layout)

    def change(self, statement: Statement, *, counted: bool, max_rows: int, room: int) -> Outcome:
        counter = Counter(self.wire, statement, self._reaches[statement]) if counted else None
        result = self.start(statement)
        returned = result.within(max_rows, room) if self._fields else None
        result.skip_rest()
        affected = self._affected
        if self._fields:  # With RETURNING, the server gives no count.
            affected = self._fetched if statement.verb in CHANGES else 0
        return Outcome(
            statement.command, counter.total(affected) if counter else affected, returned
        )

    def end(self, *, commit: bool) -> None:
        self.wire.select("COMMIT" if commit else "ROLLBACK")
        # As through a trigger that this user may not see.
        if self.wire.warning_count and any(n == _NOT_ROLLED_BACK for _, n, _ in self._warned()):
            raise ToolError(
                "A table that has no transactions was changed, and the rollback left it so.",
                outcome_unknown=True,
            )

    def reset(self) -> None:
        self._reaches = {}
        self.wire.reset()

    def interrupt(self) -> None:
        try:
            with suppress(ToolError):
                other = self._dial()
                try:
                    other.select(f"KILL {self.wire.thread_id()}")
                finally:
                    other.disconnect()
        finally:
            self.wire.hang_up()

    def disconnect(self) -> None:
        if self._wire:
            self._wire.disconnect()

    def close(self) -> None:
        if self._wire and self.busy:
            self._wire.hang_up()
        super().close()

    def _conclude(self, statement: Statement) -> None:
        self.wire.skip_results()
        for _, number, text in self._warned() if self.wire.warning_count else ():
            # MySQL takes "1abc" for 1, which would give one user another's rows.
            if statement.names and number == _MISREAD_VALUE:
                raise ToolError("A value is not of the type of what the SQL compares it with.")
            self.warnings.append(text[:MAX_FIELD_CHARS])

    def _warned(self) -> list[list[str]]:
        return self.wire.select(f"SHOW WARNINGS LIMIT {MAX_WARNINGS}")
