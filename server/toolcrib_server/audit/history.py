"""Reading the audit log, and forgetting what is past its time."""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from toolcrib import AuditEntry, InvalidRequestError, Run
from toolcrib._protocol.limits import MIB
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.audit.rows import OK, STARTED
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import audit, runs, users
from toolcrib_server.store.text import storable

_PURGE_ROWS = 5000
_PAGE_CHARS = 4 * MIB

_ACTIVITY_ROWS = 100_000
"""The latest rows that a summary reads. An index of times would slow every call's insert."""


@dataclass(frozen=True)
class Period:
    start: int
    calls: int = 0
    failures: int = 0
    total_ms: float = 0
    longest_ms: float = 0


@dataclass(frozen=True)
class Activity:
    periods: list[Period]
    complete_since: float
    """Zero, unless calls before this time were too far back to be counted."""


def _columns(table: sa.Table, model: Any) -> list[sa.Column[Any]]:
    return [table.c[name] for name in model.__dataclass_fields__]


class History:
    def __init__(self, store: Store, log: AuditLog, keep_days: float) -> None:
        self._store = store
        self._log = log
        self._keep_seconds = keep_days * 86_400

    async def runs(
        self, caller: Caller, user: str, size: int, token: str = ""
    ) -> tuple[list[Run], str]:
        """A page of runs, the latest first, and the token of the next."""
        if user not in ("", caller.name):
            require_admin(caller, "see another user's runs")
        query = sa.select(*_columns(runs, Run)).order_by(runs.c.last_at.desc(), runs.c.id.desc())
        if not caller.role.admin:
            query = query.where(runs.c.user_id == caller.id)
        elif user:
            named = sa.select(users.c.id).where(users.c.name == storable(user))
            query = query.where(runs.c.user_id == named.scalar_subquery())
        if token:
            last_at, _, run_id = storable(token).partition(" ")
            try:
                query = query.where(sa.tuple_(runs.c.last_at, runs.c.id) < (float(last_at), run_id))
            except ValueError:
                raise InvalidRequestError("page_token must come from the previous page.") from None
        found = [Run(**row._asdict()) for row in await self._rows(query.limit(size + 1))]
        page = found[:size]
        return page, f"{page[-1].last_at!r} {page[-1].id}" if len(found) > size else ""

    async def entries(
        self,
        caller: Caller,
        size: int,
        *,
        run_id: str = "",
        call_id: str = "",
        since: float = 0,
        after: int = 0,
    ) -> list[AuditEntry]:
        """Up to `size` rows by id. If they are large, it is fewer, but more than fill a page."""
        query = sa.select(audit.c.id).where(audit.c.id > after)
        if not (run_id or call_id):
            require_admin(caller, "read the whole audit log")
        if not caller.role.admin:
            query = query.where(audit.c.user_id == caller.id)
        for column, wanted in ((audit.c.run_id, run_id), (audit.c.call_id, call_id)):
            if wanted:
                query = query.where(column == storable(wanted))
        if since:
            query = query.where(audit.c.at >= since)

        page = query.order_by(audit.c.id).limit(size).correlate(None)
        sizes = sa.select(audit.c.id, sa.func.length(audit.c.arguments)).where(audit.c.id.in_(page))

        def read(connection: sa.Connection) -> list[AuditEntry]:
            ids: list[int] = []
            total = 0
            for row_id, length in connection.execute(sizes.order_by(audit.c.id)).all():
                ids.append(row_id)
                if (total := total + length) > _PAGE_CHARS and len(ids) > 1:
                    break
            rows = sa.select(*_columns(audit, AuditEntry)).where(audit.c.id.in_(ids))
            return [
                AuditEntry(**r._asdict()) for r in connection.execute(rows.order_by(audit.c.id))
            ]

        await self._log.flush()
        return await self._store.read(read)

    async def activity(self, caller: Caller, seconds: int, count: int) -> Activity:
        """The caller's calls, or for an admin all, in the last `count` periods of that length."""
        first = (int(time.time()) // seconds - count + 1) * seconds
        left_out = sa.select(sa.func.max(audit.c.id) - _ACTIVITY_ROWS).correlate(None)
        latest = audit.c.id > left_out.scalar_subquery()
        place = ((sa.cast(audit.c.at, sa.BigInteger) - first) // seconds).label("place")
        failed = sa.case((audit.c.outcome.in_([OK, STARTED]), 0), else_=1)
        took = audit.c.duration_ms
        query = (
            sa.select(place, sa.func.count(), *map(sa.func.sum, (failed, took)), sa.func.max(took))
            .where(latest, audit.c.kind == "call", audit.c.at >= first)
            .group_by(sa.text("place"))
        )
        if not caller.role.admin:
            query = query.where(audit.c.user_id == caller.id)
        found = {place: figures for place, *figures in await self._rows(query)}
        edge = sa.select(audit.c.at).where(~latest).order_by(audit.c.id.desc()).limit(1)
        uncounted = await self._store.read(lambda connection: connection.scalar(edge)) or 0
        return Activity(
            [Period(first + n * seconds, *found.get(n, ())) for n in range(count)],
            uncounted if uncounted >= first else 0,
        )

    async def purge(self) -> None:
        """A little at a time, so that writes never wait long for their turn."""
        before = time.time() - self._keep_seconds
        oldest = sa.select(audit.c.id).order_by(audit.c.id).limit(_PURGE_ROWS)
        key = sa.tuple_(runs.c.id, runs.c.user_id)
        ended = (
            sa.select(runs.c.id, runs.c.user_id).where(runs.c.last_at < before).limit(_PURGE_ROWS)
        )

        def delete(transaction: Transaction) -> int:
            rows = transaction.execute(
                audit.delete().where(audit.c.id.in_(oldest), audit.c.at < before)
            )
            return rows.rowcount + transaction.execute(runs.delete().where(key.in_(ended))).rowcount

        while self._keep_seconds and await self._store.write(delete, durable=False):
            pass

    async def _rows(self, query: sa.Executable) -> list[Any]:
        await self._log.flush()
        return await self._store.read(lambda connection: list(connection.execute(query)))
