"""What stands between a write and its worker.

All of it happens in the transaction that stores the write's audit row: the configuration is still
the one that was resolved, and an approval or a rule's limit is used up.
So no write runs unrecorded, on replaced settings, or twice on one approval.
"""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from toolcrib import ErrorCode
from toolcrib_server.approvals.notifications import Notifier
from toolcrib_server.approvals.rows import (
    FACTS,
    Preview,
    announce,
    next_revision,
    preview_of,
    store_preview,
    update,
)
from toolcrib_server.approvals.rules import deciding_rules, spend
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.audit.masking import cut
from toolcrib_server.call.call import Call, CallRequest
from toolcrib_server.catalog.entry import Target
from toolcrib_server.catalog.view import View
from toolcrib_server.identity.caller import Caller
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Limits
from toolcrib_server.store.database import Transaction
from toolcrib_server.store.sealing import Sealer
from toolcrib_server.store.tables import approval_grants, approvals, configurations, users
from toolcrib_server.store.text import storable

_MAX_NOTIFIED_CHARS = 2000
_MAX_PENDING_BYTES = 64 * 1024 * 1024
_REVISION = sa.select(configurations.c.revision).where(
    configurations.c.scope_id == sa.bindparam("scope"),
    configurations.c.name == sa.bindparam("named"),
)


Previewer = Callable[[Caller, Target, CallRequest], Awaitable[Preview]]


class _PreviewFirst(Refusal):
    """Leaves the transaction, so that no approval is ever seen without its preview."""


class Gate:
    def __init__(
        self,
        audit: AuditLog,
        sealer: Sealer,
        limits: Limits,
        notifier: Notifier,
        preview: Previewer,
    ) -> None:
        self._audit = audit
        self._sealer = sealer
        self._limits = limits
        self._notifier = notifier
        self._preview = preview

    async def admit(self, call: Call, target: Target, view: View) -> None:
        """Raises `Refusal`."""
        tool = target.tool
        if tool.read_only and not tool.destructive and not call.rules:
            return
        limited, last = deciding_rules(call)
        if last and not limited:
            call.row.rule = last.rule.name
            if last.then == "deny":
                raise last.denial(target)
            if last.then == "allow" and tool.read_only and not tool.destructive:
                return
        preapproved = not last and call.caller.role.preapprove.match(target.granted_path)
        request = None
        asks = last.then == "ask" if last else tool.destructive and not preapproved
        if asks and not call.resumed:
            request = _Request(call, target, view, self._sealer, self._limits, self._notifier)
            request.note = last.rule.settings.message if last else ""

        def condition(transaction: Transaction) -> Refusal | None:
            if refusal := _replaced(transaction, target):
                return refusal
            if rule := next((r for r in limited if spend(transaction, call.caller, r)), None):
                call.row.rule = rule.name
                return None
            call.row.rule = last.rule.name if last else ""
            if last and last.then == "deny":
                return last.denial(target)
            if preapproved and tool.destructive:
                call.row.approver = "role"
            return request.settle(transaction) if request else None

        call.row.arguments = call.masked().text
        guarded = call.journal.guard(call, condition) if call.journal else condition
        try:
            await self._audit.begin(call.row, guarded)
        except _PreviewFirst:
            assert request is not None
            asked = replace(call.request, arguments_json=call.arguments_json, call_id="")
            request.preview = await self._preview(call.caller, target, asked)
            await self._audit.begin(call.row, guarded)


def tool_digest(sealer: Sealer, caller: Caller, target: Target) -> str:
    """Tells a user's tool from the same name under other settings."""
    spec = target.entry.spec
    tool = [caller.id, target.path, target.granted_path]
    return sealer.fingerprint(
        "\n".join([*tool, spec.plugin, spec.toolkit, spec.settings_json]).encode()
    )


def _replaced(transaction: Transaction, target: Target) -> Refusal | None:
    configuration = target.entry.configuration
    if configuration.stored:
        place = {"scope": configuration.scope_id, "named": configuration.name}
        if transaction.execute(_REVISION, place).scalar() != configuration.revision:
            message = f'"{configuration.name}" was changed or removed just now. Call again.'
            return Refusal(ErrorCode.NOT_CONFIGURED, message, retryable=True)
    return None


class _Request:
    """One call, looking for its approval. `settle` runs on the store's thread."""

    def __init__(
        self,
        call: Call,
        target: Target,
        view: View,
        sealer: Sealer,
        limits: Limits,
        notifier: Notifier,
    ) -> None:
        self.preview: Preview | None = None
        self.note = ""
        """What the rule that asks has to say to the caller."""
        self._notifier = notifier
        self._call = call
        self._target = target
        self._sessions = [session.id for session in view.sessions]
        self._arguments = arguments = call.canonical
        self._sealer = sealer
        self._limits = limits
        at_once = call.request.new_approval and call.caller.role.settings.approval == "self"
        self._in_line = at_once or call.parent is not None
        """Its caller or a journal will name its request, so it shares that with no equal call."""
        self._tool_digest = tool_digest(sealer, call.caller, target)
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
        if found := found or self._alike(transaction):
            self._call.join_run(found.run_id)
        if found and found.status == "denied":
            row.approval_id = found.id
            update(transaction, found.id, open=False)  # The same call may then be asked anew.
            reason = f": {found.reason}" if found.reason else "."
            return self._refusal(
                ErrorCode.APPROVAL_DENIED, f"{found.decided_by} denied the call{reason}"
            )
        if found and found.status == "approved":
            row.approval_id, row.approver = found.id, found.decided_by
            shown = preview_of(transaction.connection, self._sealer, found.id)
            self._call.previewed_json = shown.data_json
        elif granted := self._granted(transaction):
            row.approval_id, row.approver = granted.approval_id, granted.approver
        elif found:
            row.approval_id = found.id
            return self._required(preface)
        else:
            return self._ask(transaction, preface)
        self._call.approver = row.approver
        # Even if a session's grant let the call through: its request must not let it run again.
        if found:
            update(transaction, found.id, status="used", open=False, decided_by=row.approver)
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
        if call.cannot_wait:
            message = f"{self._target.path} needs approval, and has not run. {call.cannot_wait}"
            return Refusal(ErrorCode.DENIED, message)
        pending = sa.select(sa.func.count(), sa.func.sum(sa.func.length(approvals.c.sealed))).where(
            approvals.c.user_id == call.caller.id,
            approvals.c.status == "pending",
            approvals.c.expires_at > now,
        )
        count, size = transaction.execute(pending).one()
        if count >= self._limits.pending_approvals or (size or 0) > _MAX_PENDING_BYTES:
            message = f"{count} of your calls wait for approval. Have them decided, or deny some."
            return Refusal(ErrorCode.OVERLOADED, message)
        if self._target.tool.preview == "automatic" and self.preview is None:
            return _PreviewFirst(ErrorCode.APPROVAL_REQUIRED, "")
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
            "role": call.caller.role.name,
            "masked": storable(cut(call.masked().text, _MAX_NOTIFIED_CHARS)),
            "previewable": bool(self._target.tool.preview),
            "revision": next_revision(transaction),
        }
        transaction.execute(approvals.insert(), values)
        if self.preview:
            store_preview(transaction, self._sealer, approval_id, self.preview)
        announce(transaction, approval_id)
        self._notifier.enqueue(transaction, approval_id)
        return self._required(preface)

    def _required(self, preface: str) -> Refusal:
        own = self._call.caller.role.settings.approval == "self"
        asked = "The user must approve it" if own else "A person has been asked to approve it"
        parts = [
            f"{preface}{self._target.path} has not run.",
            f"{asked} (request {self._call.row.approval_id}).",
            self.note,
            "Tell the user that it is waiting. Once it is approved, make the same call again.",
        ]
        return self._refusal(ErrorCode.APPROVAL_REQUIRED, " ".join(filter(None, parts)))

    def _refusal(self, code: ErrorCode, message: str) -> Refusal:
        refusal = Refusal(code, message)
        refusal.result.approval_id = self._call.row.approval_id
        return refusal
