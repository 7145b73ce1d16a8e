"""One connection to a SQLite file: what it refuses, and its values as JSON."""

import math
import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

from toolcrib_worker import ToolError, to_json
from toolcrib_worker.toolkits.sql._driver import Outcome, Transaction
from toolcrib_worker.toolkits.sql._errors import (
    MAX_FIELD_CHARS,
    ONE_STATEMENT,
    USE_EXECUTE,
    ConnectionLostError,
    ServerError,
    invalid,
    not_a_read,
    uncountable,
    writes_in_a_read,
)
from toolcrib_worker.toolkits.sql._rows import Layout, binary_json, text_json
from toolcrib_worker.toolkits.sql._statement import Statement, syntax, tokens
from toolcrib_worker.toolkits.sql._threaded import Result, Row, Session

GRAMMAR = syntax(
    comment=r"--[^\n]*|/\*.*?(?:\*/|\Z)",
    string=r"(?:'[^']*'?)+",
    quoted=r'(?:"[^"]*"?)+|(?:`[^`]*`?)+|\[[^\]]*\]?',
)

_LOCK_SECONDS = 5
_STEPS_BETWEEN_CHECKS = 50_000
_MAX_VALUE_BYTES = 128 * 1024 * 1024
_READS = ("select", "with", "values", "explain", "pragma")
_CHANGES = ("insert", "update", "delete", "replace")
_COUNTED = (*_CHANGES, "with", "select", "values")
_REPORTS = re.compile(
    r"table_(x?info|list)|index_(x?info|list)|foreign_key_(list|check)|(quick|integrity)_check"
)
"""Pragmas whose argument says what to report on. With any other, an argument is a new value."""
_ACTIONS = ("optimize", "wal_checkpoint", "incremental_vacuum", "shrink_memory")
"""Pragmas that act without an argument."""
_PROCESS_WIDE = re.compile(r"(temp|data)_store_directory|(soft|hard)_heap_limit")
_NAMED = re.compile(r'near "(.+)": syntax|no such \w+: (?:.+\.)?(.+)|has no column named (.+)')
_NO_JOURNAL = (
    "SQLite keeps a journal beside the database, which this worker cannot make. Move the database "
    "to a writable folder that holds neither toolcrib.yaml nor the gateway's data."
)


def _float_json(number: float) -> bytes:
    if math.isinf(number):
        return b'"Infinity"' if number > 0 else b'"-Infinity"'
    return repr(number).encode()


_STORAGE: dict[type, tuple[str, Callable[[Any], bytes]]] = {
    int: ("integer", b"%d".__mod__),
    float: ("real", _float_json),
    bytearray: ("text", text_json),
    bytes: ("blob", binary_json),
    type(None): ("any", lambda _: b"null"),
}


class _Column:
    """A column has no type of its own here, so it goes by those of the values that were read."""

    def __init__(self) -> None:
        self._seen: set[type] = set()

    def __call__(self, values: Sequence[Any]) -> list[bytes]:
        kinds = set(map(type, values))
        self._seen |= kinds - {type(None)}
        if len(kinds) == 1:
            return list(map(_STORAGE[kinds.pop()][1], values))
        return [_STORAGE[type(value)][1](value) for value in values]

    @property
    def type_name(self) -> str:
        return _STORAGE[next(iter(self._seen))][0] if len(self._seen) == 1 else "any"


class SqliteSession(Session):
    def __init__(self, path: Path, *, read_only: bool) -> None:
        super().__init__()
        self._path = path
        self._mode = "ro" if read_only else "rw"
        self._db: sqlite3.Connection | None = None
        self._cursor: sqlite3.Cursor | None = None
        self._only_reading = self._stopped = False
        self._refusal = ""
        self._written: tuple[int, str] | None = None
        """The first insertion or update that was compiled since this was cleared, and its table."""

    def open(self) -> None:
        try:
            self._file = self._path.stat()
        except OSError as error:
            raise ToolError(f"{self._path} cannot be opened: {error.strerror}.") from None
        with self._explained():
            self._db = db = sqlite3.connect(
                f"{self._path.as_uri()}?mode={self._mode}",
                uri=True,
                timeout=_LOCK_SECONDS,
                isolation_level=None,
                cached_statements=0,  # A statement is authorized only as it is compiled.
            )
            db.text_factory = bytearray  # Tells text from a blob, and fails on no byte.
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
            db.set_progress_handler(lambda: self._stopped, _STEPS_BETWEEN_CHECKS)
            db.set_authorizer(self._authorize)
        self.select("PRAGMA foreign_keys = ON")
        self.select("SELECT count(*) FROM sqlite_master")
        if self.select("PRAGMA journal_mode") == [["delete"]] and not _can_list(self._path.parent):
            self.select("PRAGMA journal_mode = TRUNCATE")  # The sandbox keeps it from deleting.

    def select(self, sql: str, *values: Any) -> list[list[Any]]:
        """For the toolkit's own SQL."""
        assert self._db is not None
        only_reading, self._only_reading = self._only_reading, False
        try:
            with self._explained():
                rows = self._db.execute(sql, values).fetchall()
        finally:
            self._only_reading = only_reading
        return [
            [v.decode(errors="replace") if isinstance(v, bytearray) else v for v in row]
            for row in rows
        ]

    def begin(self, seconds: float, lock_seconds: float, *, read_only: bool, alone: bool) -> None:
        self.reusable = False
        with suppress(OSError):
            self.reusable = os.path.samestat(self._file, self._path.stat())
        if not self.reusable:
            raise ConnectionLostError("SQLite", "the file was moved or replaced")
        wait = min(seconds * 0.9, lock_seconds, _LOCK_SECONDS)
        self.select(f"PRAGMA busy_timeout = {int(wait * 1000)}")
        self.select(f"PRAGMA query_only = {int(read_only)}")
        self._only_reading = read_only
        if not alone:
            self.select("BEGIN" if read_only else "BEGIN IMMEDIATE")

    def check_read(self, statement: Statement) -> None:
        if statement.verb not in (*_READS, *_CHANGES):  # SQLite itself refuses the second kind.
            raise not_a_read(f"it runs SELECT, WITH, VALUES and EXPLAIN, not {statement.command}")

    def prepare(self, statement: Statement, *, writes: bool) -> None:
        if not writes and statement.verb not in _READS:
            raise writes_in_a_read(statement.verb)
        assert self._db is not None
        with self._explained(statement):
            values = [_bindable(value) for value in statement.values]
            steps = self._db.execute(f"EXPLAIN {statement.text()}", values).fetchall()
        if not writes and any(step[1] == b"Transaction" and step[3] for step in steps):
            raise writes_in_a_read(statement.verb)

    def check_reversible(self, transaction: Transaction[Statement]) -> bool:
        for change in transaction.changes:
            limited = change.max_affected is not None or transaction.max_affected is not None
            if limited and change.statement.verb not in _COUNTED:
                raise uncountable(change.statement.command)
        return True

    def start(self, statement: Statement) -> Result:
        assert self._db is not None
        values = [_bindable(value) for value in statement.values]
        with self._explained(statement):
            self._cursor = cursor = self._db.execute(statement.text(), values)
        names = [column[0] for column in cursor.description or ()]
        columns = [_Column() for _ in names]

        def fetch(count: int) -> Sequence[Row]:
            with self._explained(statement):
                return cursor.fetchmany(count)

        return Result(fetch, lambda: Layout(names, [c.type_name for c in columns], columns))

    def change(self, statement: Statement, *, counted: bool, max_rows: int, room: int) -> Outcome:
        assert self._db is not None
        self.reusable &= statement.verb in _COUNTED  # Others may leave settings, or TEMP tables.
        table = self._replaced_in(statement) if counted else ""
        size, before = self._size_of(table), self._db.total_changes
        result = self.start(statement)
        assert self._cursor is not None
        returned = result.within(max_rows, room) if self._cursor.description else None
        result.skip_rest()
        affected = self._db.total_changes - before
        [[own]] = self.select("SELECT changes()") if affected else [[0]]
        if not counted:
            affected = own
        elif table:  # SQLite does not count the rows that REPLACE deletes.
            inserted = own if self._written and self._written[0] == sqlite3.SQLITE_INSERT else 0
            affected += max(0, size + inserted - self._size_of(table))
        return Outcome(statement.command, affected, returned)

    def end(self, *, commit: bool) -> None:
        self.select("COMMIT" if commit else "ROLLBACK")

    def reset(self) -> None:
        assert self._db is not None
        if self._cursor:
            self._cursor.close()
            self._cursor = None
        if self._db.in_transaction:
            self.end(commit=False)

    def interrupt(self) -> None:
        self._stopped = True

    def disconnect(self) -> None:
        if self._db:
            self._stopped = False
            with suppress(ToolError):
                self.reset()
                if self._mode == "rw" and not _can_list(self._path.parent):
                    # The log cannot be removed, so it is left empty.
                    self.select("PRAGMA busy_timeout = 0")
                    self.select("PRAGMA wal_checkpoint(TRUNCATE)")
            self._db.close()
            self._db = None

    def _replaced_in(self, statement: Statement) -> str:
        """The table that the statement writes to, if REPLACE may delete rows there."""
        self._written = None
        if statement.verb in (*_CHANGES, "with"):
            self.prepare(statement, writes=True)
        if not self._written:
            return ""
        table = self._written[1]
        definitions = self.select("SELECT sql FROM sqlite_master WHERE name = ?", table)
        texts = [statement.tokens, *(tuple(tokens(sql, GRAMMAR)) for (sql,) in definitions)]
        pairs = (pair for text in texts for pair in pairwise(text))
        replaces = any(word[:2] == ("word", "replace") and nxt.text != "(" for word, nxt in pairs)
        return table if replaces else ""

    def _size_of(self, table: str) -> int:
        quoted = table.replace('"', '""')
        return int(self.select(f'SELECT count(*) FROM "{quoted}"')[0][0]) if table else 0

    def _authorize(self, action: int, name: str | None, argument: str | None, *_: object) -> int:
        """Neither `mode=ro` nor `query_only` stops what is refused here."""
        refusal = ""
        if action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE):
            if not (self._written or (name or "").startswith("sqlite_")):
                self._written = action, name or ""
        elif action == sqlite3.SQLITE_ATTACH and name != "":  # VACUUM attaches one with no name.
            refusal = "ATTACH and VACUUM INTO reach other files, so they cannot be used"
        elif action == sqlite3.SQLITE_PRAGMA and (pragma := (name or "").lower()):
            acts = pragma in _ACTIONS or (argument is not None and not _REPORTS.fullmatch(pragma))
            if acts and (self._only_reading or _PROCESS_WIDE.fullmatch(pragma)):
                refusal = f"PRAGMA {pragma} changes something, so it cannot be used here"
        elif action == sqlite3.SQLITE_FUNCTION and argument in ("load_extension", "fts3_tokenizer"):
            refusal = f"{argument}() loads code, so it cannot be used"
        self._refusal = refusal or self._refusal
        return sqlite3.SQLITE_DENY if refusal else sqlite3.SQLITE_OK

    @contextmanager
    def _explained(self, statement: Statement | None = None) -> Iterator[None]:
        self._refusal = ""
        try:
            yield
        except (sqlite3.Error, UnicodeError) as error:
            if self._refusal:
                raise ToolError(f"{self._refusal}.", code="DENIED") from None
            raise self._failure(error, statement) from None

    def _failure(self, error: Exception, statement: Statement | None) -> ServerError:
        code: str = getattr(error, "sqlite_errorname", "")
        message, hint = str(error)[:MAX_FIELD_CHARS], None
        if "one statement at a time" in message:
            hint = ONE_STATEMENT
        elif code == "SQLITE_READONLY" and self._only_reading:
            hint = USE_EXECUTE
        elif code == "SQLITE_NOTADB":
            hint = "Give the path of a SQLite database that is not encrypted."
        elif code.startswith("SQLITE_BUSY"):
            hint = "Another connection holds a lock on the file. Try again."
        elif code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY_")):
            hint = _NO_JOURNAL if self._db else "Give a database file that the gateway may read."
        named = _NAMED.search(message)
        position = statement.position_of(named[named.lastindex or 0]) if statement and named else 0
        return ServerError(
            {"code": code or None, "message": message, "hint": hint, "position": position or None},
            retryable=code.startswith("SQLITE_BUSY"),
            missing_table=message.partition("no such table: ")[2],
        )


def _can_list(folder: Path) -> bool:
    """Whether the sandbox grants the folder, and not only the database's files."""
    try:
        os.close(os.open(folder, os.O_RDONLY))
    except OSError:
        return False
    return True


def _bindable(value: Any) -> Any:
    if isinstance(value, Decimal):
        value = int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise invalid("SQLite's integers have 64 bits. Send a larger number as a string.")
    if isinstance(value, list | dict):
        return to_json(value)
    return value
