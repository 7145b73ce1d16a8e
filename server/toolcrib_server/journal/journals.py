"""Finding the journal that a call goes on with, and putting it away when the call ends."""

import asyncio
import contextlib
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from toolcrib import ErrorCode, ToolResult, UnavailableError
from toolcrib_server.approvals.gate import tool_digest
from toolcrib_server.call.call import Call, new_call_id
from toolcrib_server.catalog.entry import Target
from toolcrib_server.catalog.view import View
from toolcrib_server.journal.journal import Journal, can_run_again, unpacked
from toolcrib_server.journal.rows import LEASE_SECONDS, TOPIC, Header, Rows
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Limits
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import approvals, journals
from toolcrib_server.store.waiting import Waiting
from toolcrib_server.tasks import Tasks

_KEEP_SECONDS = 7 * 86_400
"""For so long after a paused call has expired, its repeat is told which writes were done."""
_CUT_SHORT = (ErrorCode.WORKER_CRASHED, ErrorCode.WORKER_UNAVAILABLE)
_SHARED = "An equal call went on from the same pause, and this is its result."


class _Found(NamedTuple):
    rows: Rows
    row: Any
    header: Header
    same_tools: bool

    @property
    def is_busy(self) -> bool:
        return bool(self.row.held_until >= time.time())


class Journals:
    def __init__(self, store: Store, limits: Limits, chores: Tasks) -> None:
        self._store = store
        self._limits = limits
        self._chores = chores
        self._waiting = Waiting(store.changes, TOPIC)
        self._held: set[Journal] = set()

    def of(self, call: Call) -> Journal:
        if not isinstance(call.journal, Journal):
            call.journal = Journal(call, self._store, self._limits.approval_seconds)
        return call.journal

    async def open(self, call: Call, target: Target, view: View) -> ToolResult | None:
        """Before an outermost call's gate. Returns its answer, if its tool need not run."""
        journal, sealer = self.of(call), self._store.sealer
        if not can_run_again(call):
            return None
        # Without its own settings: a new limit or key must not make its writes run again.
        called = [call.caller.id, target.path, target.entry.spec.toolkit, call.canonical]
        journal.digest = sealer.fingerprint("\n".join(called).encode())
        journal.rows = Rows(sealer, new_call_id())
        while found := await self._find(call, journal.digest, view):
            call.join_run(found.header.run_id)
            if found.is_busy:
                await self._wait_for(found)
            elif answer := await self._standing_answer(found):
                return answer
            elif await self._take(journal, found):
                call.resumed = True
                call.approver = call.row.approver = found.header.approver
                return _ended(call, found)
        return None

    async def close(self, call: Call, result: ToolResult) -> None:
        """When an outermost call has its result, which this completes."""
        journal = self.of(call)
        self._held.discard(journal)
        journal.explain(result)
        paused = result is call.interruption and result.error_code == ErrorCode.APPROVAL_REQUIRED
        if not (paused or journal.held):
            return
        cut_short = call.interruption is not None or result.error_code in _CUT_SHORT
        finished = journal.diverged or not cut_short
        if not (paused or finished):
            result.error = f"{result.error}\nThe same call will go on from where this one stopped."
        journal.header.approver, journal.header.run_id = call.approver, call.run_id
        try:
            await journal.release(result if paused or finished else None, finished=finished)
        except UnavailableError:
            if paused:
                result.error_code, result.approval_id = ErrorCode.TOOL_ERROR, None
                result.error = (
                    "The store is not available, so the call could not be paused, and a repeat "
                    f"may start it afresh. It would have said: {result.error}"
                )

    def abandon(self, call: Call) -> None:
        """When its caller has gone."""

        async def release() -> None:
            with contextlib.suppress(UnavailableError):  # Its lease then runs out.
                await journal.release(None, finished=False)

        self._held.discard(journal := self.of(call))
        if journal.held:
            self._chores.start(release())

    async def renew_leases(self) -> None:
        def renew(transaction: Transaction) -> None:
            for rows in held:
                rows.renew(transaction)

        if held := [journal.rows for journal in self._held if journal.rows]:
            await self._store.write(renew, durable=False)

    async def purge(self) -> None:
        now = time.time()
        old = sa.case((journals.c.finished_at > 0, now), else_=now - _KEEP_SECONDS)
        gone = journals.delete().where(journals.c.expires_at < old, journals.c.held_until < now)
        await self._store.delete(gone, durable=False)

    async def _find(self, call: Call, digest: str, view: View) -> _Found | None:
        """The oldest, unless an approval is named.

        One from another session counts if the tools that it called are the same here.
        """
        query = sa.select(journals).filter_by(digest=digest).order_by("id")
        candidates = []
        for row in await self._store.read(lambda connection: connection.execute(query).all()):
            header = (rows := Rows(self._store.sealer, row.id)).open_header(row.sealed)
            named = call.request.approval_id in header.approval_ids
            if 0 < row.finished_at < call.row.at and not named:
                continue  # It was over before this call came, so this is a new one.
            found = _Found(rows, row, header, self._has_tools(view, header))
            is_here = header.session_id == call.request.session_id
            if is_here or found.same_tools:
                candidates.append((not named, not is_here, found))
        return min(candidates, key=lambda each: each[:2])[2] if candidates else None

    def _has_tools(self, view: View, header: Header) -> bool:
        try:
            return all(
                tool_digest(self._store.sealer, view.caller, view.resolve(path)) == digest
                for path, digest in header.tools.items()
            )
        except Refusal:
            return False

    async def _wait_for(self, found: _Found) -> None:
        query = sa.select(journals.c.held_until).filter_by(id=found.row.id)

        async def is_free() -> bool | None:
            until = await self._store.read(lambda connection: connection.scalar(query))
            return (until or 0) < time.time() or None

        # Nothing announces that a lease has run out.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LEASE_SECONDS / 8):
                await self._waiting.until(found.row.id, is_free)

    async def _standing_answer(self, found: _Found) -> ToolResult | None:
        if not found.header.answer:
            return None
        answer = unpacked(found.header.answer)
        if found.row.finished_at:
            answer.warnings.append(_SHARED)
            return answer
        pending = sa.select(approvals.c.id).filter_by(id=answer.approval_id, status="pending")
        pending = pending.where(approvals.c.expires_at > time.time())
        waits = await self._store.read(lambda connection: connection.scalar(pending))
        return answer if waits and found.same_tools else None

    async def _take(self, journal: Journal, found: _Found) -> bool:
        rows = found.rows
        if not await self._store.write(lambda t: rows.take(t, found.row.holder)):
            return False
        steps = await self._store.read(rows.steps)
        found.header.answer, journal.rows = b"", rows
        journal.resume(found.header, steps)
        self._held.add(journal)
        return True


def _ended(call: Call, found: _Found) -> ToolResult | None:
    """What it has read may no longer hold, so the caller decides whether to start again."""
    if not found.same_tools:
        why = "the settings of a tool that it had called have changed"
    elif found.row.expires_at < time.time():
        why = "it has waited too long (limits.approval_seconds)"
    else:
        return None
    message = f"{call.row.subject} was paused, and cannot go on: {why}. A repeat starts it afresh."
    return Refusal(ErrorCode.TOOL_ERROR, message).result
