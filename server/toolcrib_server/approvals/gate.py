"""What stands between a write and its worker.

All of it happens in the transaction that stores the write's audit row: the configuration is still
the one that was resolved, and an approval is used up. So no write runs unrecorded, on replaced
settings, or twice on one approval.
"""

import secrets
import time
from typing import Any

import sqlalchemy as sa

from toolcrib import ErrorCode
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.call.call import Call
from toolcrib_server.catalog.entry import Target
from toolcrib_server.catalog.view import View
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Limits
from toolcrib_server.store.database import Transaction
from toolcrib_server.store.sealing import Sealer
from toolcrib_server.store.tables import approval_grants, approvals, configurations, users

TOPIC = "approval"
FACTS = [column for column in approvals.columns if column.name != "sealed"]

_MAX_PENDING_BYTES = 64 * 1024 * 1024
_REVISION = sa.select(configurations.c.revision).where(
    configurations.c.scope_id == sa.bindparam("scope"),
    configurations.c.name == sa.bindparam("named"),
)


class Gate:
    def __init__(self, audit: AuditLog, sealer: Sealer, limits: Limits) -> None:
        self._audit = audit
        self._sealer = sealer
        self._limits = limits

    async def admit(self, call: Call, target: Target, view: View) -> None:
        """Raises `Refusal`."""
        tool = target.tool
        if tool.read_only and not tool.destructive:
            return
        request = None
        if tool.destructive and call.caller.role.preapprove.match(target.granted_path):
            call.row.approver = "role"
        elif tool.destructive:
            request = _Request(call, target, view, call.canonical, self._sealer, self._limits)

        def condition(transaction: Transaction) -> Refusal | None:
            return _replaced(transaction, target) or (
                request.settle(transaction) if request else None
            )

        call.row.arguments = call.masked().text
        await self._audit.begin(call.row, condition)


def _replaced(transaction: Transaction, target: Target) -> Refusal | None:
    configuration = target.entry.configuration
    if configuration.stored:
        place = {"scope": configuration.scope_id, "named": configuration.name}
        if transaction.execute(_REVISION, place).scalar() != configuration.revision:
            message = f'"{configuration.name}" was changed or removed just now. Call again.'
            return Refusal(ErrorCode.NOT_CONFIGURED, message, retryable=True)
    return None


def _update(transaction: Transaction, approval_id: str, **values: object) -> None:
    transaction.execute(approvals.update().where(approvals.c.id == approval_id).values(values))
    transaction.changed(TOPIC, approval_id)


class _Request:
    """One destructive call, looking for its approval. `settle` runs on the store's thread."""

    def __init__(
        self, call: Call, target: Target, view: View, arguments: str, sealer: Sealer, limits: Limits
    ) -> None:
        self._call = call
        self._target = target
        self._sessions = [session.id for session in view.sessions]
        self._arguments = arguments
        self._sealer = sealer
        self._limits = limits
        self._in_line = call.request.new_approval and call.caller.role.settings.approval == "self"
        """Its caller decides at once, so it shares its request with no equal call."""
        spec = target.entry.spec
        tool = [call.caller.id, target.path, target.granted_path]
        tool += [spec.plugin, spec.toolkit, spec.settings_json]
        self._tool_digest = sealer.fingerprint("\n".join(tool).encode())
        self._digest = sealer.fingerprint(f"{self._tool_digest}\n{arguments}".encode())

    def settle(self, transaction: Transaction) -> Refusal | None:
        row, preface = self._call.row, ""
        found = self._named(transaction) if self._call.request.approval_id else None
        if self._call.request.approval_id and not found:
            message = "That approval is not for this call. Call again without it to ask for one."
            return Refusal(ErrorCode.APPROVAL_DENIED, message)
        if found and found.status != "denied":
            if found.status == "used":
                preface, found = f"The approval {found.id} was already used. ", None
            elif found.expires_at < time.time():
                preface, found = f"The approval {found.id} has expired. ", None
        found = found or self._alike(transaction)
        if found and found.status == "denied":
            row.approval_id = found.id
            _update(transaction, found.id, open=False)  # The same call may then be asked anew.
            reason = f": {found.reason}" if found.reason else "."
            return self._refusal(
                ErrorCode.APPROVAL_DENIED, f"{found.decided_by} denied the call{reason}"
            )
        if found and found.status == "approved":
            row.approval_id, row.approver = found.id, found.decided_by
        elif granted := self._granted(transaction):
            row.approval_id, row.approver = granted.approval_id, granted.approver
        elif found:
            row.approval_id = found.id
            return self._required(preface)
        else:
            return self._ask(transaction, preface)
        # Even if a session's grant let the call through: its request must not let it run again.
        if found:
            _update(transaction, found.id, status="used", open=False, decided_by=row.approver)
        return None

    def _named(self, transaction: Transaction) -> Any:
        return self._first(transaction, approvals.c.id == self._call.request.approval_id)

    def _alike(self, transaction: Transaction) -> Any:
        which = approvals.c.open & (approvals.c.expires_at > time.time())
        if self._in_line:
            which &= approvals.c.status == "approved"
        return self._first(transaction, which)

    def _first(self, transaction: Transaction, which: sa.ColumnElement[bool]) -> Any:
        # The digest covers the user. "approved" sorts before "denied", and that before "pending".
        query = sa.select(*FACTS).where(approvals.c.digest == self._digest, which)
        query = query.order_by(approvals.c.status).limit(1)
        return transaction.execute(query).first()

    def _granted(self, transaction: Transaction) -> Any:
        query = sa.select(approval_grants).where(
            approval_grants.c.session_id.in_(self._sessions),
            approval_grants.c.tool_digest == self._tool_digest,
        )
        return transaction.execute(query).first()

    def _ask(self, transaction: Transaction, preface: str) -> Refusal:
        call, now = self._call, time.time()
        if not transaction.execute(
            sa.select(users.c.id).where(users.c.id == call.caller.id)
        ).first():
            return Refusal(ErrorCode.DENIED, "Your user was deleted.")
        pending = sa.select(sa.func.count(), sa.func.sum(sa.func.length(approvals.c.sealed))).where(
            approvals.c.user_id == call.caller.id,
            approvals.c.status == "pending",
            approvals.c.expires_at > now,
        )
        count, size = transaction.execute(pending).one()
        if count >= self._limits.pending_approvals or (size or 0) > _MAX_PENDING_BYTES:
            message = f"{count} of your calls wait for approval. Have them decided, or deny some."
            return Refusal(ErrorCode.OVERLOADED, message)
        approval_id = call.row.approval_id = "a_" + secrets.token_hex(8)
        values = {
            "id": approval_id,
            "user_id": call.caller.id,
            "user": call.caller.name,
            "tool": self._target.path,
            "granted_path": self._target.granted_path,
            "tool_digest": self._tool_digest,
            "digest": self._digest,
            "sealed": self._sealer.seal(self._arguments.encode(), f"approvals/{approval_id}"),
            "run_id": call.run_id,
            "session_id": call.request.session_id,
            "status": "pending",
            "open": not self._in_line,
            "created_at": now,
            "expires_at": now + self._limits.approval_seconds,
            "decided_by": "",
            "reason": "",
        }
        transaction.execute(approvals.insert(), values)
        transaction.changed(TOPIC, approval_id)
        return self._required(preface)

    def _required(self, preface: str) -> Refusal:
        who = "The user" if self._call.caller.role.settings.approval == "self" else "An approver"
        return self._refusal(
            ErrorCode.APPROVAL_REQUIRED,
            f"{preface}{self._target.path} can do damage, and has not run. {who} must approve it, "
            f"as with `toolcrib approvals approve {self._call.row.approval_id}`. "
            "Then make the same call again.",
        )

    def _refusal(self, code: ErrorCode, message: str) -> Refusal:
        refusal = Refusal(code, message)
        refusal.result.approval_id = self._call.row.approval_id
        return refusal
