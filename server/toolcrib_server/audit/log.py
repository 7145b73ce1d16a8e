"""Writing the audit log.

One task writes. A write's row is made durable before the write is dispatched, in one transaction
with whatever else is waiting. Other rows are batched, for up to 40 ms.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from toolcrib import ErrorCode, ToolcribError, UnavailableError
from toolcrib_server.audit.masking import MAX_ARGUMENT_CHARS, cut, mask_detail
from toolcrib_server.audit.rows import (
    OK,
    Row,
    count_runs,
    has_ending,
    has_start,
    insert_started,
    store_ended,
)
from toolcrib_server.identity.caller import Caller
from toolcrib_server.refusal import Refusal
from toolcrib_server.store.database import Store, Transaction

log = logging.getLogger(__name__)

MAX_WAITING = 50_000

_LINGER_SECONDS = 0.04
_RETRY_SECONDS = 0.5
_MOST_AT_ONCE = 5000
_MOST_CHARS_AT_ONCE = 1_000_000
_STRANGERS_A_SECOND = 10
"""Refused keys that get a row, so that nobody can fill the store without a key."""

Condition = Callable[[Transaction], Refusal | None]
"""Runs in the transaction of a write's row. If it returns a refusal, the row is not stored."""


class _Start(NamedTuple):
    row: Row
    condition: Condition
    stored: asyncio.Future[None]


class _Commit(NamedTuple):
    """The rows of one transaction."""

    ended: list[Row]
    started: dict[Row, int]

    def happened(self, transaction: Transaction) -> bool:
        """Asked in a writer's turn, by when the commit has been made or never will be."""
        if self.ended:
            return has_ending(transaction, self.ended[0])
        return any(has_start(transaction, row, row_id) for row, row_id in self.started.items())


def _not_audited() -> Refusal:
    message = "The call was not run, since the audit log cannot be written. Try again shortly."
    return Refusal(ErrorCode.OVERLOADED, message, retryable=True)


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._starts: list[_Start] = []
        self._ended: list[Row] = []
        self._flushes: list[asyncio.Future[None]] = []
        self._any = asyncio.Event()
        self._urgent = asyncio.Event()
        self._unconfirmed: _Commit | None = None
        """One that was sent. If its reply is lost, the store may have its rows or not."""
        self._closing = False
        self._strangers = (0, 0)

    @property
    def waiting(self) -> int:
        return len(self._ended) + len(self._starts)

    def check_room(self) -> None:
        """Raises `Refusal` if so many rows wait that a new call could not be accounted for."""
        if len(self._ended) >= MAX_WAITING:
            raise _not_audited()

    async def begin(self, row: Row, condition: Condition) -> None:
        """Return once the row is durable. Raises `Refusal`, and then the call must not run."""
        self._starts.append(
            start := _Start(row, condition, asyncio.get_running_loop().create_future())
        )
        self._hurry()
        await start.stored

    def add(self, row: Row) -> None:
        """Store a row soon, or complete the one that `begin` stored."""
        row.arguments = cut(row.arguments, MAX_ARGUMENT_CHARS)
        if len(self._ended) < 2 * MAX_WAITING or row.id:
            self._ended.append(row)
            self._any.set()

    def note(
        self,
        caller: Caller | None,
        kind: str,
        subject: str,
        *,
        outcome: str = OK,
        detail: str = "",
        arguments: str = "",
        run_id: str = "",
        session_id: str = "",
        approval_id: str = "",
    ) -> None:
        """Record something that is not a call. Its arguments must be masked."""
        row = Row(time.time(), kind, caller, subject, arguments, run_id, session_id)
        row.outcome, row.detail, row.approval_id = outcome, mask_detail(detail), approval_id
        self.add(row)

    def refused(self, caller: Caller | None, request: str, error: ToolcribError) -> None:
        if caller is None:
            second, count = self._strangers
            now = int(time.monotonic())
            self._strangers = now, (count := count + 1 if now == second else 1)
            if count > _STRANGERS_A_SECOND:
                return
        self.note(caller, "refusal", request, outcome=error.reason, detail=str(error))

    async def flush(self) -> None:
        """Wait for one attempt at storing what is waiting now, so that a reader sees it."""
        self._flushes.append(done := asyncio.get_running_loop().create_future())
        self._hurry()
        await done

    def close(self) -> None:
        """Let `run` return once it has stored what is waiting, or failed to."""
        self._closing = True
        self._hurry()

    async def run(self) -> None:
        while not self._closing or self._ended or self._starts:
            await self._any.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._urgent.wait(), _LINGER_SECONDS)
            self._any.clear()
            self._urgent.clear()
            more = len(self._ended) > _MOST_AT_ONCE
            if await self._store_waiting():
                if more or self._starts or self._closing:
                    self._hurry()
            elif self._closing:
                log.error("%d audit rows could not be stored", len(self._ended))
                return
            else:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._urgent.wait(), _RETRY_SECONDS)
                self._any.set()

    def _hurry(self) -> None:
        self._any.set()
        self._urgent.set()

    def _next_starts(self) -> list[_Start]:
        """The oldest and all others that fit, so that small writes never queue behind large."""
        taken: list[_Start] = []
        waiting, self._starts, room = self._starts, [], _MOST_CHARS_AT_ONCE
        for start in (each for each in waiting if not each.stored.done()):
            if not taken:
                taken.append(start)
            elif len(start.row.arguments) <= room:
                taken.append(start)
                room -= len(start.row.arguments)
            else:
                self._starts.append(start)
        return taken

    async def _store_waiting(self) -> bool:
        starts = self._next_starts()
        flushes, self._flushes = self._flushes, []
        refusals: dict[Row, Refusal] | None = None
        try:
            if self._unconfirmed:
                self._confirm(happened=await self._store.write(self._unconfirmed.happened))
            refusals = await self._commit(starts, self._ended[:_MOST_AT_ONCE])
        except UnavailableError:
            pass  # The store has logged why.
        except Exception:
            log.exception("The audit log could not be written")
        for row, _, waiting in starts:
            if refusals is None:
                row.approval_id = row.approver = ""  # What its condition did is not known to hold.
            if waiting.done():
                continue
            if refusal := _not_audited() if refusals is None else refusals.get(row):
                waiting.set_exception(refusal)
            else:
                waiting.set_result(None)
        for flush in flushes:
            if not flush.done():
                flush.set_result(None)
        return refusals is not None

    async def _commit(self, starts: list[_Start], ended: list[Row]) -> dict[Row, Refusal]:
        def write(transaction: Transaction) -> dict[Row, Refusal]:
            store_ended(transaction, ended)
            ids, refusals = {}, {}
            for row, condition, _ in starts:
                if refusal := condition(transaction):
                    refusals[row] = refusal
                else:
                    ids[row] = insert_started(transaction, row)
            count_runs(transaction, [*ids, *(row for row in ended if not row.id)], ended)
            self._unconfirmed = _Commit(ended, ids)
            return refusals

        if not (starts or ended):
            return {}
        refusals = await self._store.write(write, durable=bool(starts))
        self._confirm(happened=True)
        return refusals

    def _confirm(self, *, happened: bool) -> None:
        commit, self._unconfirmed = self._unconfirmed, None
        if commit and happened:
            del self._ended[: len(commit.ended)]
            for row, row_id in commit.started.items():
                row.id = row_id  # Even if its call was refused: the refusal completes this row.
