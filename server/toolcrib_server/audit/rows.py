"""One row of the audit log, on its way to the store."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from toolcrib import ErrorCode
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.database import Transaction
from toolcrib_server.store.tables import audit
from toolcrib_server.store.text import storable

OK, STARTED = "ok", "started"
NO_FAILURE = (OK, STARTED, ErrorCode.APPROVAL_REQUIRED.value)


def _text(text: str) -> str:
    """A row that the store refused would be tried for ever, and hold up every write behind it."""
    return storable(text if text.isascii() else text.encode(errors="replace").decode())


@dataclass(slots=True, eq=False)
class Row:
    at: float
    kind: str
    caller: Caller | None
    subject: str
    arguments: str = ""
    """Masked. Whole until a write has started, and cut in any other row."""
    run_id: str = ""
    session_id: str = ""
    call_id: str = ""
    parent_call_id: str = ""
    outcome: str = OK
    detail: str = ""
    """Masked and cut."""
    duration_ms: float = 0.0
    approval_id: str = ""
    approver: str = ""
    rule: str = ""
    result: str = ""
    """What a write came to, in brief and masked."""
    outcome_unknown: bool = False
    replayed: bool = False
    id: int | None = None
    """Set once a write's row is in the store."""

    def values(self) -> tuple[Any, ...]:
        """For `_COLUMNS`."""
        who = self.caller
        texts = [self.detail, self.result, self.subject[:400], self.arguments]
        texts += self.run_id[:64], self.session_id[:64]
        if not (joined := "".join(texts)).isascii() or "\0" in joined:
            texts = list(map(_text, texts))
        return (
            *(self.outcome, self.duration_ms, self.outcome_unknown, *texts),
            *((who.id, who.name, who.actor, who.role.name) if who else ("",) * 4),
            *(self.at, self.kind, self.call_id, self.approval_id, self.approver, self.replayed),
            *(self.rule, self.parent_call_id),
        )


_ENDING = ("outcome", "duration_ms", "outcome_unknown", "detail", "result")
_COLUMNS = (
    *_ENDING,
    *("subject", "arguments", "run_id", "session_id"),
    *("user_id", "user", "actor", "role"),
    *("at", "kind", "call_id", "approval_id", "approver", "replayed"),
    *("rule", "parent_call_id"),
)
_INSERT = 'INSERT INTO audit ("{}") VALUES ({})'.format(
    '", "'.join(_COLUMNS), ", ".join("?" * len(_COLUMNS))
)
_INSERT_ONE = audit.insert().returning(audit.c.id)
_COMPLETE = f"UPDATE audit SET {' = ?, '.join(_ENDING)} = ? WHERE id = ?"
_ADD_TO_RUN = """
INSERT INTO runs (id, user_id, "user", started_at, last_at, calls, failures, tool)
VALUES (?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id, user_id) DO UPDATE SET
    last_at = CASE WHEN excluded.last_at > runs.last_at THEN excluded.last_at ELSE runs.last_at END,
    calls = runs.calls + excluded.calls,
    failures = runs.failures + excluded.failures,
    tool = CASE WHEN excluded.tool = '' THEN runs.tool ELSE excluded.tool END
"""


def insert_started(transaction: Transaction, row: Row) -> int:
    values = dict(zip(_COLUMNS, row.values(), strict=True)) | {"outcome": STARTED, "detail": ""}
    row_id: int = transaction.execute(_INSERT_ONE, values).scalar_one()
    return row_id


def store_ended(transaction: Transaction, rows: list[Row]) -> None:
    """Add these rows, or complete them if they were stored as started."""
    transaction.plain(_INSERT, *[row.values() for row in rows if not row.id])
    endings = [(*row.values()[: len(_ENDING)], row.id) for row in rows if row.id]
    transaction.plain(_COMPLETE, *endings)


def has_start(transaction: Transaction, row: Row, row_id: int) -> bool:
    """SQLite gives the id of a row that was rolled back to the next one."""
    return _has(transaction, row, id=row_id)


def has_ending(transaction: Transaction, row: Row) -> bool:
    return _has(transaction, row, outcome=row.outcome, duration_ms=row.duration_ms)


def _has(transaction: Transaction, row: Row, **facts: object) -> bool:
    query = sa.select(audit.c.id).filter_by(at=row.at, call_id=row.call_id, **facts)
    return transaction.execute(query.limit(1)).first() is not None


def count_runs(transaction: Transaction, begun: Iterable[Row], ended: Iterable[Row]) -> None:
    """Keep each run's totals, so that listing runs never reads the log itself."""
    runs: defaultdict[tuple[str, str, str], tuple[list[Row], list[Row]]]
    runs = defaultdict(lambda: ([], []))
    failed = (row for row in ended if row.outcome not in NO_FAILURE)
    for side, rows in enumerate((begun, failed)):
        for row in rows:
            if row.kind == "call" and row.caller:
                runs[row.run_id, row.caller.id, row.caller.name][side].append(row)
    totals = []
    for (run_id, *user), (calls, failures) in runs.items():
        times = [row.at for row in calls + failures]
        tool = next((row.subject for row in reversed(calls) if not row.parent_call_id), "")
        counts = min(times), max(times), len(calls), len(failures)
        totals.append((_text(run_id[:64]), *user, *counts, _text(tool[:400])))
    transaction.plain(_ADD_TO_RUN, *totals)
