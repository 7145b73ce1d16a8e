"""A journal in the store. One attempt at a time holds it, by a lease that it renews."""

import secrets
import time
from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from toolcrib_server.store.database import Transaction
from toolcrib_server.store.sealing import Sealer
from toolcrib_server.store.tables import approvals, journal_steps, journals

TOPIC = "journal"
LEASE_SECONDS = 4.0


class Step(msgspec.Struct):
    """One inner call, or one value that a tool has asked to have kept."""

    key: str
    number: int
    """Its place in the order in which steps began."""
    answered: int = 0
    """Its place in the order in which the tool was answered, counting from 1."""
    write: str = ""
    """The call in brief and masked, once it is a write that has been let through."""
    outcome: str = ""
    """Of a write that has ended: "done", "failed" or "unknown"."""
    approval_id: str = ""
    result: bytes | None = None


class Header(msgspec.Struct):
    session_id: str
    run_id: str = ""
    approver: str = ""
    """Of the outermost call."""
    tools: dict[str, str] = {}
    """The digest of each tool that was called, by path."""
    approval_ids: list[str] = []
    answer: bytes = b""
    """What a repeat is told: that the call is paused, or how it ended."""


class Rows:
    """One attempt's access to one journal. Its methods run on the store's threads."""

    def __init__(self, sealer: Sealer, journal_id: str) -> None:
        self.id = journal_id
        self._sealer = sealer
        self._holder = secrets.token_hex(8)
        self._this = journals.c.id == journal_id

    def open_header(self, sealed: bytes) -> Header:
        return msgspec.msgpack.decode(self._sealer.open(sealed, f"journals/{self.id}"), type=Header)

    def steps(self, connection: sa.Connection) -> dict[str, Step]:
        found = connection.execute(sa.select(journal_steps).filter_by(journal_id=self.id))
        opened = (self._sealer.open(row.sealed, f"journals/{self.id}/{row.key}") for row in found)
        return {step.key: step for step in (msgspec.msgpack.decode(o, type=Step) for o in opened)}

    def create(self, transaction: Transaction, user_id: str, digest: str) -> None:
        row = {"id": self.id, "user_id": user_id, "digest": digest, "holder": self._holder}
        times = {"held_until": 0, "expires_at": 0, "finished_at": 0, "sealed": b""}
        transaction.execute(journals.insert(), row | times)

    def take(self, transaction: Transaction, previous_holder: str) -> bool:
        """False if another attempt was quicker."""
        now = time.time()
        free = journals.update().where(self._this, journals.c.held_until < now)
        free = free.filter_by(holder=previous_holder, finished_at=0)
        taking = free.values(holder=self._holder, held_until=now + LEASE_SECONDS)
        return bool(transaction.execute(taking).rowcount)

    def is_held(self, transaction: Transaction) -> bool:
        holder = transaction.execute(sa.select(journals.c.holder).where(self._this)).scalar()
        return bool(holder == self._holder)

    def renew(self, transaction: Transaction) -> None:
        held = journals.update().where(self._this, journals.c.held_until > 0)
        until = time.time() + LEASE_SECONDS
        transaction.execute(held.filter_by(holder=self._holder).values(held_until=until))

    def save(self, transaction: Transaction, header: Header, steps: Iterable[Step]) -> None:
        """The journal must be held."""
        sealed = self._sealer.seal(msgspec.msgpack.encode(header), f"journals/{self.id}")
        transaction.execute(journals.update().where(self._this).values(sealed=sealed))
        insert = transaction.insert(journal_steps)
        upsert = insert.on_conflict_do_update(
            index_elements=["journal_id", "key"], set_={"sealed": insert.excluded.sealed}
        )
        for step in steps:
            place = f"journals/{self.id}/{step.key}"
            sealed = self._sealer.seal(msgspec.msgpack.encode(step), place)
            transaction.execute(upsert, {"journal_id": self.id, "key": step.key, "sealed": sealed})

    def release(
        self, transaction: Transaction, header: Header, keep_seconds: float, *, finished: bool
    ) -> None:
        """The journal must be held."""
        now = time.time()
        times = {"held_until": 0, "expires_at": now + keep_seconds, "finished_at": now * finished}
        transaction.execute(journals.update().where(self._this).values(times))
        if finished:
            transaction.execute(journal_steps.delete().filter_by(journal_id=self.id))
            unused = approvals.update().where(
                approvals.c.id.in_(header.approval_ids),
                approvals.c.status.in_(["pending", "approved"]),
            )
            transaction.execute(unused.values(expires_at=now))
        transaction.changed(TOPIC, self.id)
