"""One row of the audit log, on its way to the store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from toolcrib_server.access.caller import Caller
from toolcrib_server.access.redaction import Redactor
from toolcrib_server.audit.masking import MAX_CHARS, READ_CHARS, cut, mask, mask_prose
from toolcrib_server.store.database import Transaction
from toolcrib_server.store.tables import audit, runs
from toolcrib_server.store.text import storable

OK, STARTED = "ok", "started"

_MAX_DETAIL_CHARS = 1000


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
    """Not yet masked, which is left to the store's thread."""
    run_id: str = ""
    session_id: str = ""
    call_id: str = ""
    schema_json: str | None = ""
    """None for a call whose tool was not found, or not looked for."""
    redact: Callable[[str], str] | None = None
    outcome: str = OK
    detail: str = ""
    duration_ms: float = 0.0
    approval_id: str = ""
    approver: str = ""
    outcome_unknown: bool = False
    replayed: bool = False
    id: int | None = None
    """Set once a write's row is in the store."""

    def values(self) -> dict[str, Any]:
        arguments, secrets = mask(self.arguments, self.schema_json)
        if self.redact:
            arguments = self.redact(arguments)
        if self.schema_json is None:
            secrets = []  # No tool has seen them, so no error quotes them.
        if detail := self.detail:
            detail = cut(mask_prose(Redactor(secrets)(detail))[0], _MAX_DETAIL_CHARS)
        caller = self.caller
        return {
            "at": self.at,
            "kind": self.kind,
            "user_id": caller.id if caller else "",
            "user": caller.name if caller else "",
            "actor": caller.actor if caller else "",
            "role": caller.role.name if caller else "",
            "subject": _text(self.subject[:400]),
            "arguments": _text(
                cut(arguments, MAX_CHARS, was_cut=len(self.arguments) >= READ_CHARS)
            ),
            "outcome": self.outcome,
            "detail": _text(detail),
            "duration_ms": self.duration_ms,
            "run_id": _text(self.run_id[:64]),
            "session_id": _text(self.session_id[:64]),
            "call_id": self.call_id,
            "approval_id": self.approval_id,
            "approver": self.approver,
            "outcome_unknown": self.outcome_unknown,
            "replayed": self.replayed,
        }


_UPDATE = audit.update().where(audit.c.id == sa.bindparam("row"))
_ENDING = ("outcome", "detail", "duration_ms", "outcome_unknown")


def insert_started(transaction: Transaction, row: Row) -> int:
    values = row.values() | {"outcome": STARTED, "detail": ""}
    row_id: int = transaction.execute(audit.insert().returning(audit.c.id), values).scalar_one()
    return row_id


def store_ended(transaction: Transaction, rows: list[Row]) -> None:
    """Add these rows, or complete them if they were stored as started."""
    new, ended = [], []
    for row in rows:
        values = row.values()
        if row.id:
            ended.append({"row": row.id} | {name: values[name] for name in _ENDING})
        else:
            new.append(values)
    transaction.insert_many(audit, new)
    if ended:
        transaction.execute(_UPDATE, ended)


def count_runs(transaction: Transaction, begun: Iterable[Row], ended: Iterable[Row]) -> None:
    """Keep each run's totals, so that listing runs never reads the log itself."""
    totals: dict[tuple[str, str], dict[str, Any]] = {}
    for rows, column in ((begun, "calls"), (ended, "failures")):
        for row in rows:
            if row.kind != "call" or not row.caller or (column == "failures" and row.outcome == OK):
                continue
            key = _text(row.run_id[:64]), row.caller.id
            if (run := totals.get(key)) is None:
                run = totals[key] = {"id": key[0], "user_id": key[1], "user": row.caller.name}
                run |= {"started_at": row.at, "last_at": row.at, "calls": 0, "failures": 0}
            run[column] += 1
            run["started_at"] = min(run["started_at"], row.at)
            run["last_at"] = max(run["last_at"], row.at)
    if totals:
        insert = transaction.insert(runs)
        new = insert.excluded
        merged = {
            "last_at": sa.case((new.last_at > runs.c.last_at, new.last_at), else_=runs.c.last_at),
            "calls": runs.c.calls + new.calls,
            "failures": runs.c.failures + new.failures,
        }
        upsert = insert.on_conflict_do_update(index_elements=["id", "user_id"], set_=merged)
        # In one order, so that two replicas cannot deadlock.
        transaction.execute(upsert, [totals[key] for key in sorted(totals)])
