"""What MySQL's transactions do not guard against.

A read-only one ends at the first DDL statement, and lets a SELECT write and read the server's
files. A rollback undoes neither DDL nor a change to a MyISAM table. And a statement's count leaves
out what cascades and triggers change. So statements are read first, with the stored functions, and
for a write the views and triggers, that they lead to.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.mysql._wire import Wire, literal
from toolcrib_worker.toolkits.sql._errors import UncheckedError, not_a_read
from toolcrib_worker.toolkits.sql._statement import Statement, Token, syntax, tokens

READS = ("select", "with", "values", "table", "show", "explain", "describe", "desc", "(")
CHANGES = ("insert", "update", "delete", "replace")
"""A read-only transaction refuses these itself."""

_REACHES_OUTSIDE = re.compile(
    r"load_file|sys_(exec|eval|set)|(group_replication|asynchronous_connection_failover)_\w+"
    r"|(keyring|audit_log|audit_api|mysql_firewall|version_tokens|spider|masking_dictionary)_\w+"
)
"""Functions of the server and of its usual plugins."""
_IN_A_ROUTINE = {"kill", "global", "persist", "persist_only"}
_SETS_TOO_MUCH = {"autocommit", "statement", "password", "role", *_IN_A_ROUTINE}
_MAX_NAME_CHARS = 64
_COUNTERS = "'Handler_write', 'Handler_update', 'Handler_delete'"
_MAX_COUNTED_ROWS = 100_000
_CHANGES_CHILDREN = ("CASCADE", "SET NULL")
_KEYS = """
SELECT k.referenced_table_name, k.referenced_column_name, k.table_name, k.column_name,
  r.delete_rule, r.update_rule, k.ordinal_position
FROM information_schema.referential_constraints r
JOIN information_schema.key_column_usage k USING (constraint_schema, constraint_name, table_name)
WHERE r.constraint_schema = DATABASE() AND k.table_schema = DATABASE()
  AND k.referenced_table_schema = DATABASE()"""


class _Key(NamedTuple):
    """One column of a foreign key: a row of `_KEYS`."""

    parent: str
    parent_column: str
    child: str
    column: str
    on_delete: str
    on_update: str
    place: str


@cache
def grammar(sql_mode: str) -> re.Pattern[str]:
    def quoted(mark: str, escapes: bool) -> str:
        inside = rf"[^{mark}\\]*(?:\\.[^{mark}\\]*)*" if escapes else f"[^{mark}]*"
        return f"(?:{mark}{inside}{mark}?)+"

    escapes, ansi = "NO_BACKSLASH_ESCAPES" not in sql_mode, "ANSI_QUOTES" in sql_mode
    return syntax(
        more=r"(?P<executable>/\*M?!)|",
        comment=r"(?:#|--(?=[\x00-\x20\x7f]|\Z))[^\n]*|/\*.*?(?:\*/|\Z)",
        string="|".join(quoted(mark, escapes) for mark in ("'" if ansi else "'\"")),
        quoted="|".join(quoted(mark, False) for mark in ('`"' if ansi else "`")),
    )


def runs_alone(statement: Statement) -> bool:
    """Whether it may commit the transaction that it is in."""
    if statement.verb == "set":
        sets_variable = [token.text for token in statement.tokens[1:2]] == ["@"]
        return not sets_variable or not _SETS_TOO_MUCH.isdisjoint(_names(statement.tokens))
    return statement.verb not in (*READS, *CHANGES, "savepoint", "rollback", "release")


@dataclass(slots=True)
class Reach:
    """What a write may touch."""

    names: set[str] = field(default_factory=set)
    has_triggers: bool = False


class Guard:
    def __init__(self, wire: Wire, allowed: Collection[str]) -> None:
        self._wire = wire
        self._allowed = {name.lower() for name in allowed}

    def check_read(self, statement: Statement) -> None:
        try:
            if statement.verb not in (*READS, *CHANGES, "/*!", "/*M!"):
                verbs = "SELECT, WITH, VALUES, TABLE, SHOW and EXPLAIN"
                raise UncheckedError(f"it runs {verbs}, not {statement.command}")
            self._follow(statement.tokens, writes=False)
        except UncheckedError as error:
            raise not_a_read(str(error), error.remedy) from None

    def check_reversible(self, statement: Statement) -> Reach:
        try:
            return self._follow(statement.tokens, writes=True)
        except UncheckedError as error:
            raise ToolError(
                f"A rollback may not undo this, so nothing was run: {error}. Send it to db_execute "
                f"by itself, without dry_run and max_affected. {error.remedy}".rstrip()
            ) from None

    def _follow(self, found: Sequence[Token], *, writes: bool) -> Reach:
        reach, seen, texts = Reach(), set[str](), [found]
        while texts:
            for each in texts:
                self._check_tokens(each)
            names = {name for each in texts for name in _names(each)} - reach.names
            reach.names |= names
            calls = {name for each in texts for name in _calls(each)} - seen - self._allowed
            seen |= calls
            texts = self._routines(calls) if calls else []
            if writes and names:
                texts += self._views_and_triggers(names, reach)
        return reach

    def _check_tokens(self, found: Sequence[Token]) -> None:
        for token in found:
            if token.kind == "executable":
                raise UncheckedError(f"a comment that starts {token.text} holds unchecked SQL")
            if token.kind == "word" and token.text in ("outfile", "dumpfile"):
                raise UncheckedError(f"INTO {token.text.upper()} writes a file on the server")
        for name in _calls(found) - self._allowed:
            if _REACHES_OUTSIDE.fullmatch(name):
                raise UncheckedError(f"{name}() may do more than read", function=name)

    def _routines(self, calls: Collection[str]) -> list[Sequence[Token]]:
        bodies: list[Sequence[Token]] = []
        for name, body, sql_mode in self._wire.select(
            "SELECT routine_name, routine_definition, sql_mode FROM information_schema.routines"
            f" WHERE LOWER(routine_name) IN ({_list(calls)})"
        ):
            if not body:
                raise UncheckedError(f"this user may not see what {name}() does", function=name)
            bodies.append(found := list(tokens(body, grammar(sql_mode or ""))))
            if words := _IN_A_ROUTINE.intersection(t.text for t in found if t.kind == "word"):
                raise UncheckedError(f"{name}() uses {min(words).upper()}", function=name)
        return bodies

    def _views_and_triggers(self, names: Collection[str], reach: Reach) -> list[Sequence[Token]]:
        def among(schema: str, table: str) -> str:
            in_schema = f"({schema} = DATABASE() OR LOWER({schema}) IN ({_list(reach.names)}))"
            return f"{in_schema} AND LOWER({table}) IN ({_list(names)})"

        for table, engine in self._wire.select(
            "SELECT table_name, engine FROM information_schema.tables"
            f" WHERE {among('table_schema', 'table_name')}"
            " AND table_schema NOT IN ('information_schema', 'performance_schema') AND engine IN"
            " (SELECT engine FROM information_schema.engines WHERE transactions <> 'YES')"
        ):
            raise UncheckedError(f"the table {table} uses {engine}, which has no transactions")
        views = self._wire.select(
            "SELECT view_definition, '' FROM information_schema.views"
            f" WHERE {among('table_schema', 'table_name')}"
        )
        triggers = self._wire.select(
            "SELECT action_statement, sql_mode FROM information_schema.triggers"
            f" WHERE {among('event_object_schema', 'event_object_table')}"
        )
        reach.has_triggers |= bool(triggers)
        return [list(tokens(body or "", grammar(mode or ""))) for body, mode in views + triggers]


class Counter:
    """Counts all that a statement changes. Make it before the statement runs."""

    def __init__(self, wire: Wire, statement: Statement, reach: Reach) -> None:
        self._wire = wire
        self._has_triggers = reach.has_triggers
        self._deletes = statement.verb in ("delete", "with") and "delete" in reach.names
        self._watched = self._cascades(statement, reach)
        self._rows_before = self._rows()
        self._handled_before = self._handled()

    def total(self, affected: int) -> int:
        handled = self._handled() - self._handled_before
        gone = [max(0, old - new) for old, new in zip(self._rows_before, self._rows(), strict=True)]
        # The statement's own deletions are in `gone` too, but not what it inserts or updates.
        return max(affected, handled) + max(0, sum(gone) - affected * self._deletes)

    def _cascades(self, statement: Statement, reach: Reach) -> list[tuple[str, str]]:
        """The tables that a deletion may cascade to, each with `1` or the column set to null."""
        if reach.names.isdisjoint(["update", "delete", "replace"]):
            return []
        keys = [_Key(*row) for row in self._wire.select(_KEYS)]
        named, assigned = [k for k in keys if k.parent.lower() in reach.names], _assigned(statement)
        for key in named:
            if key.parent_column.lower() in assigned and key.on_update in _CHANGES_CHILDREN:
                raise _uncounted(f"A change of {key.parent}.{key.parent_column} cascades")
        if reach.names.isdisjoint(["delete", "replace"]):
            return []
        shrinking = {key.parent for key in named if key.on_delete in _CHANGES_CHILDREN}
        deleting = [key for key in keys if key.on_delete == "CASCADE"]
        while more := {key.child for key in deleting if key.parent in shrinking} - shrinking:
            shrinking |= more
        nulling = [key for key in keys if key.on_delete == "SET NULL" and key.place == "1"]
        nulled = {(key.child, _quote(key.column)) for key in nulling if key.parent in shrinking}
        return sorted({(table, "1") for table in shrinking} | nulled)

    def _rows(self) -> list[int]:
        """It locks them, or it would miss rows that others commit before the statement runs."""
        counts = []
        for table, column in self._watched:
            [[rows, count]] = self._wire.select(
                f"SELECT COUNT(*), COUNT(v) FROM (SELECT {column} AS v FROM {_quote(table)}"
                f" LIMIT {_MAX_COUNTED_ROWS + 1} LOCK IN SHARE MODE) AS counted"
            )
            if int(rows) > _MAX_COUNTED_ROWS:
                raise _uncounted(f"The deletion cascades, {table} is too large to lock and count")
            counts.append(int(count))
        return counts

    def _handled(self) -> int:
        if not self._has_triggers:
            return 0
        counters = self._wire.select(f"SHOW SESSION STATUS WHERE variable_name IN ({_COUNTERS})")
        return sum(int(value) for _, value in counters)


def _uncounted(cause: str) -> ToolError:
    return ToolError(
        f"{cause}, and MySQL does not count what a cascade changes. Nothing was changed. "
        "Leave out dry_run and max_affected."
    )


def _assigned(statement: Statement) -> set[str]:
    """The columns that an UPDATE, or ON DUPLICATE KEY UPDATE, sets."""
    columns, depth, listing, at_target = set(), 0, False, False
    for before, token in pairwise(statement.tokens):
        text = token.text if token.kind in ("word", "mark") else ""
        depth += (text == "(") - (text == ")")
        if depth:
            continue
        if text == "set" or (before.text, text) == ("key", "update"):
            listing = at_target = True
        elif listing and text == ",":
            at_target = True
        elif at_target and text in ("=", ":"):
            columns.add(before.text)
            at_target = False
    return columns


def _names(found: Iterable[Token]) -> set[str]:
    return {t.text for t in found if t.kind in ("word", "quoted") and _may_be_name(t.text)}


def _calls(found: Sequence[Token]) -> set[str]:
    return _names(
        token if after.text == "(" else after
        for token, after in pairwise(found)
        if after.text == "(" or token.text == "call"
    )


def _may_be_name(text: str) -> bool:
    return len(text) <= _MAX_NAME_CHARS and max(text, default="") < "\uffff"


def _list(names: Iterable[str]) -> str:
    return ",".join(map(literal, names))


def _quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
