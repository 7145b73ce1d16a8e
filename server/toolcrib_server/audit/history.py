"""Reading the audit log, and forgetting what is past its time."""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from toolcrib import AuditEntry, InvalidRequestError, PermissionDeniedError, Run
from toolcrib._protocol.limits import MIB
from toolcrib_server.audit.filters import Filter
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.audit.rows import NO_FAILURE
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import audit, runs, users
from toolcrib_server.store.text import any_contains, storable

_PURGE_ROWS = 5000
_PAGE_CHARS = 4 * MIB

_ACTIVITY_ROWS = 100_000
"""The latest rows that a summary reads."""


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


def _require_reader(caller: Caller, doing: str) -> None:
    if not caller.role.reads_audit:
        raise PermissionDeniedError(
            f"Only an admin or a role with `read_audit` may {doing}, and your role is "
            f'"{caller.role.name}".'
        )


def _kept(caller: Caller, wanted: Filter, query: sa.Select[Any]) -> sa.Select[Any]:
    if not (wanted.run_id or wanted.call_id):
        _require_reader(caller, "read the whole audit log")
    if not caller.role.reads_audit:
        query = query.where(audit.c.user_id == caller.id)
    return query.where(*wanted.conditions())


class History:
    def __init__(self, store: Store, log: AuditLog, keep_days: float) -> None:
        self._store = store
        self._log = log
        self._keep_seconds = keep_days * 86_400

    async def runs(
        self,
        caller: Caller,
        user: str,
        size: int,
        token: str = "",
        *,
        text: str = "",
        count: bool = False,
    ) -> tuple[list[Run], str, int]:
        """A page of runs, the latest first, the token of the next, and if asked for their total."""
        if user not in ("", caller.name):
            _require_reader(caller, "see another user's runs")
        kept: list[sa.ColumnElement[bool]] = []
        if not caller.role.reads_audit:
            kept.append(runs.c.user_id == caller.id)
        elif user:
            named = sa.select(users.c.id).where(users.c.name == storable(user))
            kept.append(runs.c.user_id == named.scalar_subquery())
        if text:
            own = audit.c.run_id == runs.c.id, audit.c.user_id == runs.c.user_id
            called = sa.exists().where(*own, any_contains([audit.c.subject], text))
            kept.append(any_contains((runs.c.id, runs.c.user, runs.c.tool), text) | called)
        order = runs.c.last_at.desc(), runs.c.id.desc()
        query = sa.select(*_columns(runs, Run)).where(*kept).order_by(*order)
        if token:
            last_at, _, run_id = storable(token).partition(" ")
            try:
                query = query.where(sa.tuple_(runs.c.last_at, runs.c.id) < (float(last_at), run_id))
            except ValueError:
                raise InvalidRequestError("page_token must come from the previous page.") from None
        found = [Run(**row._asdict()) for row in await self._rows(query.limit(size + 1))]
        page = found[:size]
        token = f"{page[-1].last_at!r} {page[-1].id}" if len(found) > size else ""
        counting = sa.select(sa.func.count()).select_from(runs).where(*kept)
        return page, token, (await self._rows(counting))[0][0] if count else 0

    async def entries(
        self,
        caller: Caller,
        wanted: Filter,
        size: int,
        *,
        past: int = 0,
        newest_first: bool = False,
    ) -> list[AuditEntry]:
        """Up to `size` rows past an id. Of large ones it is fewer, but more than fill a page."""
        query = _kept(caller, wanted, sa.select(audit.c.id))
        order = audit.c.id.desc() if newest_first else audit.c.id.asc()

        def read(connection: sa.Connection) -> list[AuditEntry]:
            beyond = audit.c.id < past if newest_first else audit.c.id > past
            page = query.where(*([beyond] if past else wanted.id_range(connection)))
            sizes = page.add_columns(sa.func.length(audit.c.arguments)).order_by(order).limit(size)
            ids: list[int] = []
            total = 0
            for row_id, length in connection.execute(sizes).all():
                ids.append(row_id)
                if (total := total + length) > _PAGE_CHARS and len(ids) > 1:
                    break
            rows = sa.select(*_columns(audit, AuditEntry)).where(audit.c.id.in_(ids))
            return [AuditEntry(**r._asdict()) for r in connection.execute(rows.order_by(order))]

        await self._log.flush()
        return await self._store.read(read)

    async def count(self, caller: Caller, wanted: Filter) -> int:
        query = _kept(caller, wanted, sa.select(sa.func.count()).select_from(audit))
        return await self._store.read(lambda c: c.scalar(query.where(*wanted.id_range(c))) or 0)

    async def activity(self, caller: Caller, seconds: int, count: int) -> Activity:
        """The caller's calls, or for an admin all, in the last `count` periods of that length."""
        first = (int(time.time()) // seconds - count + 1) * seconds
        left_out = sa.select(sa.func.max(audit.c.id) - _ACTIVITY_ROWS).correlate(None)
        latest = audit.c.id > left_out.scalar_subquery()
        place = ((sa.cast(audit.c.at, sa.BigInteger) - first) // seconds).label("place")
        failed = sa.case((audit.c.outcome.in_(NO_FAILURE), 0), else_=1)
        took = audit.c.duration_ms
        query = (
            sa.select(place, sa.func.count(), *map(sa.func.sum, (failed, took)), sa.func.max(took))
            .where(latest, audit.c.kind == "call", audit.c.at >= first)
            .group_by(sa.text("place"))
        )
        if not caller.role.reads_audit:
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
