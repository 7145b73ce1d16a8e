"""Sessions and their idle timers.

A timer is restarted in memory, and written to the store in the background, so using a session
costs no query.
"""

import contextlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from toolcrib import LimitError, SessionExpiredError, UnavailableError
from toolcrib_server.catalog import scopes
from toolcrib_server.catalog.configuration import Configuration, Pick
from toolcrib_server.identity.caller import Caller
from toolcrib_server.settings.model import Limits
from toolcrib_server.store.cache import Cache
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import sessions
from toolcrib_server.store.text import storable

MAX_NESTING = 8
TOPIC = "session"

_EXPIRED = "The session has ended, or is not yours. Open a new one."
_PURGE_SECONDS = 10
"""How often expired sessions are deleted, and how long after their end."""

_COLUMNS = sessions.columns.keys()
_COUNT = "SELECT count(*) FROM sessions WHERE user_id = ? AND expires_at > ?"
_INSERT = f"INSERT INTO sessions ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_DELETE = "DELETE FROM sessions WHERE id = ?"
_EXTEND = (
    sessions.update()
    .where(sessions.c.id == sa.bindparam("session"), sessions.c.expires_at < sa.bindparam("until"))
    .values(expires_at=sa.bindparam("until"))
)


@dataclass(eq=False, kw_only=True)
class Session:
    id: str
    user_id: str
    parent_id: str | None
    isolated: bool
    record: bool
    replay: str | None
    """The recorded run that it serves calls from."""
    idle_seconds: float
    expires_at: float
    stored_expiry: float
    busy: int = 0
    """Calls that run in it now. They keep it alive."""

    def touch(self) -> None:
        self.expires_at = time.time() + self.idle_seconds

    @property
    def ahead_of_store(self) -> bool:
        return bool(self.busy) or self.expires_at > self.stored_expiry


class Sessions:
    def __init__(self, store: Store, contents: scopes.Scopes, limits: Limits) -> None:
        self._store = store
        self._scopes = contents
        self._limits = limits
        self._uncached: set[Session] = set()
        """Those that a gap took from the cache while the store was behind with their timers."""
        store.changes.on_gap.append(self._keep_timers)  # Before the cache, which empties itself.
        self._cache = Cache(store, TOPIC, _load)
        self._purged_at = time.time()
        store.changes.listen(TOPIC, contents.cache.forget)

    async def chain(self, caller: Caller, session_id: str | None) -> list[Session]:
        """A session and those that it was opened from, innermost first. Restarts their timers."""
        found = []
        while session_id:
            session = await self._cache.get(session_id[:100])
            if session and not session.busy and session.expires_at < time.time():
                self._cache.forget(session_id)  # Another replica may have kept it alive.
                session = await self._cache.get(session_id)
            if session is None or session.user_id != caller.id:
                raise SessionExpiredError(_EXPIRED)
            session.touch()
            found.append(session)
            session_id = session.parent_id
        return found

    def draft(
        self,
        caller: Caller,
        parents: Sequence[Session],
        *,
        isolated: bool,
        idle_seconds: float,
        record: bool,
        replay: str,
    ) -> Session:
        if len(parents) >= MAX_NESTING:
            raise LimitError(
                f"Sessions nest {MAX_NESTING} deep at most. Open it from an outer one."
            )
        longest = self._limits.session_idle_seconds
        return Session(
            id="s_" + secrets.token_hex(12),
            user_id=caller.id,
            parent_id=parents[0].id if parents else None,
            isolated=isolated,
            record=record,
            replay=replay or None,
            idle_seconds=min(idle_seconds or longest, longest),
            expires_at=0,
            stored_expiry=0,
        )

    async def open(self, session: Session, items: Sequence[Configuration | Pick]) -> None:
        """Store a session with its contents, all or nothing."""
        session.touch()
        session.stored_expiry = session.expires_at

        def insert(transaction: Transaction) -> None:
            ((count,),) = transaction.plain(_COUNT, (session.user_id, time.time()))
            if count >= self._limits.sessions_per_user:
                raise LimitError(
                    f"You have {self._limits.sessions_per_user:,} open sessions "
                    "(limits.sessions_per_user). Close those that you are done with."
                )
            try:
                transaction.plain(_INSERT, [getattr(session, name) for name in _COLUMNS])
            except sa.exc.IntegrityError:
                raise SessionExpiredError(_EXPIRED) from None  # Its parent was closed meanwhile.
            for item in items:
                self._scopes.insert(transaction, item, session.id, session.user_id, session.id)

        await self._store.write(insert, durable=False)
        self._cache.put(session.id, session)
        self._scopes.cache.put(session.id, {item.name: item for item in items})

    async def close(self, caller: Caller, session_id: str) -> None:
        """End a session, and with it those that were opened from it."""

        def delete(transaction: Transaction) -> None:
            transaction.plain(_DELETE, [session_id])
            transaction.changed(TOPIC, session_id)

        session = await self._cache.get(session_id[:100])
        if session and session.user_id == caller.id:
            await self._store.write(delete, durable=False)

    async def flush(self) -> None:
        """Store every timer, for the gateway that serves next."""
        with contextlib.suppress(UnavailableError):
            await self.sweep(everything=True)

    async def sweep(self, *, everything: bool = False) -> None:
        """Store the timers that have moved far, or that the store would soon think are up."""
        now = time.time()
        moved = []
        self._uncached = {s for s in self._uncached if s.ahead_of_store}
        for session in [*filter(None, self._cache.entries.values()), *self._uncached]:
            if session.busy:
                session.touch()
            if session.expires_at < now:
                self._cache.forget(session.id)
                self._scopes.cache.forget(session.id)
                self._uncached.discard(session)
            elif session.expires_at > session.stored_expiry and (
                everything or session.stored_expiry - now < max(session.idle_seconds / 2, 3)
            ):
                moved.append((session, session.expires_at))
        purge = now - self._purged_at > _PURGE_SECONDS

        def update(transaction: Transaction) -> None:
            if moved:
                transaction.execute(_EXTEND, [{"session": s.id, "until": at} for s, at in moved])
            if purge:
                ended = sessions.c.expires_at < now - _PURGE_SECONDS
                transaction.execute(sessions.delete().where(ended))

        if moved or purge:
            await self._store.write(update, durable=False)
            self._purged_at = now if purge else self._purged_at
            for session, until in moved:
                session.stored_expiry = until

    def _keep_timers(self) -> None:
        self._uncached.update(s for s in self._cache.entries.values() if s and s.ahead_of_store)


def _load(connection: sa.Connection, session_id: str) -> Session | None:
    live = (sessions.c.id == storable(session_id)) & (sessions.c.expires_at > time.time())
    row = connection.execute(sa.select(sessions).where(live)).first()
    return Session(**row._asdict(), stored_expiry=row.expires_at) if row else None
