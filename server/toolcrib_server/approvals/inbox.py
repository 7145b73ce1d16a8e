"""Seeing and deciding approvals."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from toolcrib import Approval, InvalidRequestError, NotFoundError, PermissionDeniedError
from toolcrib._formats.suggest import quote
from toolcrib_server.approvals import rows
from toolcrib_server.approvals.notifications import Notifier
from toolcrib_server.approvals.rows import (
    ANY,
    FACTS,
    TOPIC,
    Preview,
    preview_of,
    status_of,
    store_preview,
)
from toolcrib_server.approvals.rules import forget_old_uses
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import approval_grants, approvals, sessions
from toolcrib_server.store.text import any_contains, storable
from toolcrib_server.store.waiting import Waiting

_LONGEST_WAIT = 30
_MAX_LISTED_BYTES = 64 * 1024
_MOST_CHANGES = 20
"""Read at once. With their arguments and previews, they fit one message."""
_MAX_REASON_CHARS = 1000
_KEEP_SECONDS = 7 * 86_400
"""How long an approval stays after it has expired. The audit log keeps its trail."""
_ALLOWS = approvals.c.id.in_(sa.select(approval_grants.c.approval_id))
"""It was approved for a session that is still open."""


def _can_approve(caller: Caller, row: Any) -> bool:
    if row.user_id == caller.id:
        return caller.role.settings.approval == "self"
    # A backend cannot get round `approval: other` by acting as one of its own users.
    return row.user != caller.actor and caller.role.approve.match(row.granted_path)


class Inbox:
    def __init__(self, store: Store, audit: AuditLog, notifier: Notifier) -> None:
        self._notifier = notifier
        self._store = store
        self._audit = audit
        self._waiting = Waiting(store.changes, TOPIC)

    async def list(
        self, caller: Caller, which: str, text: str, stretch: slice, *, oldest_first: bool
    ) -> tuple[Sequence[Approval], int]:
        """Some of the caller's own and of those that they may decide, and how many there are."""
        pending = (approvals.c.status == "pending") & (approvals.c.expires_at > time.time())
        kinds = {"all": sa.true(), "pending": pending, "decided": ~pending, "for_session": _ALLOWS}
        if which not in kinds:
            raise InvalidRequestError('`only` must be "decided" or "for_session".')
        order = approvals.c.created_at.asc() if oldest_first else approvals.c.created_at.desc()
        who = (approvals.c[name] for name in ("id", "user_id", "user", "granted_path"))
        query = sa.select(*who).where(kinds[which]).order_by(order)
        if text:
            searched = (approvals.c[name] for name in ("id", "user", "tool", "masked"))
            query = query.where(any_contains(searched, text))
        if not caller.role.approve:
            query = query.where(approvals.c.user_id == caller.id)

        def read(connection: sa.Connection) -> tuple[Sequence[Approval], int]:
            every = connection.execute(query)
            ids = [r.id for r in every if r.user_id == caller.id or _can_approve(caller, r)]
            page = sa.select(*FACTS).where(approvals.c.id.in_(ids[stretch])).order_by(order)
            found = connection.execute(page).all()
            return [self._approval(connection, caller, r, _MAX_LISTED_BYTES) for r in found], len(
                ids
            )

        return await self._store.read(read)

    async def get(self, caller: Caller, approval_id: str, wait: float = 0) -> Approval:
        """Wait up to `wait` seconds for it to be decided."""

        async def decided() -> bool | None:
            row = await self._store.read(
                lambda connection: _visible(connection, caller, approval_id)
            )
            return status_of(row) != "pending" or None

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
        if_pending: bool = False,
    ) -> Approval:
        """Anyone may deny their own. Denying takes back an unused approval, and any grant of it."""
        verdict = "approved" if approve else "denied"
        reason = storable(reason[:_MAX_REASON_CHARS])

        def update(transaction: Transaction) -> tuple[Approval, str]:
            row, outcome = _visible(transaction.connection, caller, approval_id), verdict
            if approve and not _can_approve(caller, row):
                raise PermissionDeniedError(
                    f'The role "{caller.role.name}" cannot approve its own calls. Ask an approver.'
                )
            again = approve and for_session and row.decided_by == caller.name
            if row.status != "pending" and (if_pending or (approve and not again)):
                by = f" by {row.decided_by}" if row.decided_by else ""
                raise InvalidRequestError(
                    f"The approval {row.id} is {status_of(row)}{by}, and stays so."
                )
            grants = approval_grants.delete().where(approval_grants.c.approval_id == row.id)
            had_grant = transaction.execute(grants).rowcount > 0
            if (status := status_of(row)) in ("pending", "approved"):
                rows.update(
                    transaction, row.id, status=verdict, decided_by=caller.name, reason=reason
                )
                self._notifier.enqueue(transaction, row.id)
            elif approve or not (had_grant or status == "denied"):
                raise InvalidRequestError(f"The approval {row.id} is {status}, and stays so.")
            else:
                outcome = "revoked" if had_grant else ""
            if approve and for_session:
                _grant(transaction, caller, row)
            now = _visible(transaction.connection, caller, approval_id)
            return self._approval(transaction.connection, caller, now), outcome

        approval, outcome = await self._store.write(update)
        if not outcome:
            return approval
        what = "allowance" if outcome == "revoked" else "call"
        extent = ", for the rest of the session" if approve and for_session else ""
        self._audit.note(
            caller,
            "approval",
            approval.tool,
            outcome=outcome,
            detail=f"{outcome} {approval.user}'s {what}{extent}. {reason}".strip(),
            run_id=approval.run_id,
            approval_id=approval.id,
        )
        return approval

    async def changes(
        self, caller: Caller, after: int, wait: float
    ) -> tuple[Sequence[Approval], int]:
        """Those whose status has changed since the revision `after`, and the next `after`.

        After zero, it is the pending ones. It waits up to `wait` seconds for there to be any.
        """
        cursor = after

        def read(connection: sa.Connection) -> Sequence[Approval] | None:
            nonlocal cursor
            query = sa.select(*FACTS).where(approvals.c.revision > cursor).order_by("revision")
            latest = connection.scalar(sa.select(sa.func.max(approvals.c.revision))) or 1
            if not cursor:
                query = query.filter_by(status="pending")
            changed = connection.execute(
                query.where(approvals.c.revision <= latest).limit(_MOST_CHANGES)
            ).all()
            cursor = changed[-1].revision if len(changed) == _MOST_CHANGES else max(cursor, latest)
            seen = (row for row in changed if row.user_id == caller.id or _can_approve(caller, row))
            found = [self._approval(connection, caller, row, _MAX_LISTED_BYTES) for row in seen]
            return found if found or len(changed) == _MOST_CHANGES else None

        async def look() -> Sequence[Approval] | None:
            nonlocal after
            found = await self._store.read(read)
            after = cursor  # Only now, since a read that the timeout cuts off has told nobody.
            return found

        found = await look()
        if found is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(wait, _LONGEST_WAIT)):
                    found = await self._waiting.until(ANY, look)
        return found or [], after

    async def for_preview(self, approver: Caller, approval_id: str) -> tuple[Any, str]:
        """The row and the arguments of a call that the approver may have previewed."""
        approval = await self.get(approver, approval_id)
        if not approval.can_approve:
            raise PermissionDeniedError("Only somebody who may approve a call can preview it.")
        if not approval.can_preview:
            why = "its tool has no preview" if approval.status == "pending" else "it is decided"
            raise InvalidRequestError(f"The call {approval.id} cannot be previewed: {why}.")
        row = await self._store.read(lambda connection: _visible(connection, approver, approval_id))
        self._audit.note(
            approver,
            "approval",
            row.tool,
            outcome="previewed",
            run_id=row.run_id,
            approval_id=row.id,
        )
        return row, approval.arguments_json

    async def set_preview(self, approver: Caller, approval_id: str, preview: Preview) -> Approval:
        def update(transaction: Transaction) -> Approval:
            row = _visible(transaction.connection, approver, approval_id)
            if row.status == "pending":  # A decision stands on what was shown before it.
                store_preview(transaction, self._store.sealer, row.id, preview)
                rows.announce(transaction, row.id)
            return self._approval(transaction.connection, approver, row)

        return await self._store.write(update)

    async def expire(self) -> None:
        """Tell webhooks and watchers of the requests that nobody decided in time."""
        lapsed = sa.select(approvals.c.id).filter_by(status="pending").limit(_MOST_CHANGES)
        lapsed = lapsed.where(approvals.c.expires_at < time.time())

        def update(transaction: Transaction) -> None:
            for approval_id in transaction.execute(lapsed).scalars().all():
                rows.update(transaction, approval_id, status="expired")
                self._notifier.enqueue(transaction, approval_id)

        while await self._store.read(lambda connection: connection.scalar(lapsed)):
            await self._store.write(update)

    async def purge(self) -> None:
        await forget_old_uses(self._store)
        old = approvals.delete().where(
            approvals.c.expires_at < time.time() - _KEEP_SECONDS, ~_ALLOWS
        )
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
        stored |= {"status": status_of(row), "can_approve": _can_approve(caller, row)}
        granted = sa.select(approval_grants.c.approval_id).filter_by(approval_id=row.id)
        stored["for_session"] = row.status != "pending" and bool(connection.scalar(granted))
        deciding = stored["can_approve"]
        preview = preview_of(connection, self._store.sealer, row.id) if deciding else Preview()
        return Approval(
            **stored,
            arguments_json=arguments.decode(),
            preview_json=preview.data_json,
            preview_error=preview.error,
            can_preview=deciding and row.previewable and stored["status"] == "pending",
        )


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
