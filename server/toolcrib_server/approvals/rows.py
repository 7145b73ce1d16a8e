"""An approval in the store, and what follows from a change to one."""

import time
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from toolcrib_server.store.database import Transaction
from toolcrib_server.store.sealing import Sealer
from toolcrib_server.store.tables import approval_previews, approvals

TOPIC = "approval"
ANY = "*"
"""The key that every change is also announced under."""
FACTS = [column for column in approvals.columns if column.name != "sealed"]


class Preview(NamedTuple):
    data_json: str = ""
    error: str = ""

    def sealed(self, sealer: Sealer, approval_id: str) -> bytes:
        return sealer.seal(orjson.dumps(tuple(self)), f"previews/{approval_id}")


def preview_of(connection: sa.Connection, sealer: Sealer, approval_id: str) -> Preview:
    query = sa.select(approval_previews.c.sealed).filter_by(approval_id=approval_id)
    sealed = connection.scalar(query)
    return Preview(*orjson.loads(sealer.open(sealed, f"previews/{approval_id}")) if sealed else ())


def store_preview(transaction: Transaction, sealer: Sealer, approval_id: str, it: Preview) -> None:
    transaction.execute(approval_previews.delete().filter_by(approval_id=approval_id))
    row = {"approval_id": approval_id, "sealed": it.sealed(sealer, approval_id)}
    transaction.execute(approval_previews.insert(), row)


def status_of(row: Any) -> str:
    lapsed = row.status in ("pending", "approved") and row.expires_at < time.time()
    return "expired" if lapsed else str(row.status)


def next_revision(transaction: Transaction) -> int:
    """Writers take turns, so it rises. The clock keeps it rising once old rows are purged."""
    latest = transaction.execute(sa.select(sa.func.max(approvals.c.revision))).scalar() or 0
    return max(int(latest) + 1, time.time_ns() // 1000)


def update(transaction: Transaction, approval_id: str, **values: object) -> None:
    if "status" in values:
        values["revision"] = next_revision(transaction)
    transaction.execute(approvals.update().where(approvals.c.id == approval_id).values(values))
    announce(transaction, approval_id)


def announce(transaction: Transaction, approval_id: str) -> None:
    transaction.changed(TOPIC, approval_id)
    transaction.changed(TOPIC, ANY)
