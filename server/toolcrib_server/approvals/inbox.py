"""Seeing and deciding approvals."""

import asyncio
import contextlib
import time
from typing import Any

import sqlalchemy as sa

from toolcrib import Approval, InvalidRequestError, NotFoundError, PermissionDeniedError
from toolcrib._formats.suggest import quote
from toolcrib_server.approvals.gate import FACTS, TOPIC
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import approval_grants, approvals, sessions
from toolcrib_server.store.text import storable
from toolcrib_server.store.waiting import Waiting

_LONGEST_WAIT = 30
_MAX_LISTED_BYTES = 64 * 1024
_MAX_REASON_CHARS = 1000
_KEEP_SECONDS = 7 * 86_400
"""How long an approval stays after it has expired. The audit log keeps its trail."""


def _can_approve(caller: Caller, row: Any) -> bool:
    if row.user_id == caller.id:
        return caller.role.settings.approval == "self"
    # A backend cannot get round `approval: other` by acting as one of its own users.
    return row.user != caller.actor and caller.role.approve.match(row.granted_path)


def _status(row: Any) -> str:
    lapsed = row.status in ("pending", "approved") and row.expires_at < time.time()
    return "expired" if lapsed else str(row.status)


class Inbox:
    def __init__(self, store: Store, audit: AuditLog) -> None:
        self._store = store
        self._audit = audit
        self._waiting = Waiting(store.changes, TOPIC)

    async def list(self, caller: Caller, *, decided: bool, start: int, size: int) -> list[Approval]:
        """The caller's own, and those that they may decide. Newest first."""
        query = sa.select(*FACTS).order_by(approvals.c.created_at.desc())
        if not decided:
            query = query.where(
                approvals.c.status == "pending", approvals.c.expires_at > time.time()
            )
        if not caller.role.approve:
            query = query.where(approvals.c.user_id == caller.id)

        def read(connection: sa.Connection) -> list[Approval]:
            seen = 0
            rows = []
            with connection.execute(query) as result:
                for row in result:
                    if row.user_id == caller.id or _can_approve(caller, row):
                        seen += 1
                        if seen > start:
                            rows.append(row)
                        if len(rows) == size:
                            break
            return [self._approval(connection, caller, row, _MAX_LISTED_BYTES) for row in rows]

        return await self._store.read(read)

    async def get(self, caller: Caller, approval_id: str, wait: float = 0) -> Approval:
        """Wait up to `wait` seconds for it to be decided."""

        async def decided() -> bool | None:
            row = await self._store.read(
                lambda connection: _visible(connection, caller, approval_id)
            )
            return _status(row) != "pending" or None

        if wait:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(wait, _LONGEST_WAIT)):
                    await self._waiting.until(approval_id, decided)
        return await self._store.read(
            lambda connection: self._approval(
                connection, caller, _visible(connection, caller, approval_id)
            )
        )

    async def decide(
        self,
        caller: Caller,
        approval_id: str,
        *,
        approve: bool,
        reason: str = "",
        for_session: bool = False,
    ) -> Approval:
        """Anyone may deny their own. Denying takes back an unused approval, and any grant of it."""
        verdict = "approved" if approve else "denied"
        reason = storable(reason[:_MAX_REASON_CHARS])

        def update(transaction: Transaction) -> Approval:
            row = _visible(transaction.connection, caller, approval_id)
            if approve and not _can_approve(caller, row):
                raise PermissionDeniedError(
                    f'The role "{caller.role.name}" cannot approve its own calls. Ask an approver.'
                )
            grants = approval_grants.delete().where(approval_grants.c.approval_id == row.id)
            had_grant = transaction.execute(grants).rowcount > 0
            if (status := _status(row)) in ("pending", "approved"):
                this = approvals.update().where(approvals.c.id == row.id)
                transaction.execute(
                    this.values(status=verdict, decided_by=caller.name, reason=reason)
                )
                transaction.changed(TOPIC, row.id)
            elif approve or not (had_grant or status == "denied"):
                raise InvalidRequestError(f"The approval {row.id} is {status}, and stays so.")
            if approve and for_session:
                _grant(transaction, caller, row)
            now = _visible(transaction.connection, caller, approval_id)
            return self._approval(transaction.connection, caller, now)

        approval = await self._store.write(update)
        extent = ", for the rest of the session" if approve and for_session else ""
        self._audit.note(
            caller,
            "approval",
            approval.tool,
            outcome=verdict,
            detail=f"{verdict} {approval.user}'s call{extent}. {reason}".strip(),
            run_id=approval.run_id,
            approval_id=approval.id,
        )
        return approval

    async def purge(self) -> None:
        old = approvals.delete().where(approvals.c.expires_at < time.time() - _KEEP_SECONDS)
        await self._store.delete(old, durable=False)

    def _approval(
        self, connection: sa.Connection, caller: Caller, row: Any, max_bytes: int | None = None
    ) -> Approval:
        query = sa.select(approvals.c.sealed).where(approvals.c.id == row.id)
        if max_bytes:
            query = query.where(sa.func.length(approvals.c.sealed) <= max_bytes)
        sealed = connection.scalar(query)
        arguments = self._store.sealer.open(sealed, f"approvals/{row.id}") if sealed else b""
        stored = {n: getattr(row, n) for n in Approval.__dataclass_fields__ if n in row._fields}
        stored |= {"status": _status(row), "can_approve": _can_approve(caller, row)}
        return Approval(**stored, arguments_json=arguments.decode())


def _visible(connection: sa.Connection, caller: Caller, approval_id: str) -> Any:
    query = sa.select(*FACTS).where(approvals.c.id == storable(approval_id))
    row = connection.execute(query).first()
    if row is None or not (row.user_id == caller.id or _can_approve(caller, row)):
        raise NotFoundError(f"No approval {quote(approval_id)} is yours to see or to decide.")
    return row


def _grant(transaction: Transaction, caller: Caller, row: Any) -> None:
    if not transaction.execute(
        sa.select(sessions.c.id).where(sessions.c.id == row.session_id)
    ).first():
        raise InvalidRequestError("The call has no open session. Approve just this call.")
    grant = {"session_id": row.session_id, "tool_digest": row.tool_digest}
    grant |= {"approval_id": row.id, "approver": caller.name}
    transaction.execute(transaction.insert(approval_grants).on_conflict_do_nothing(), grant)
