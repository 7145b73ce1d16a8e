"""Transactions, run on threads so that the event loop never waits for the database."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from toolcrib import UnavailableError
from toolcrib._process.fair import FairSemaphore
from toolcrib._process.loop_share import current_user
from toolcrib._protocol.errors import StartupError
from toolcrib_server.store import migrations, tables
from toolcrib_server.store.changes import CUT_OFF, Change, Changes
from toolcrib_server.store.engines import Backend, cause_of
from toolcrib_server.store.sealing import SECRET_KEY_VARIABLE, Sealer, SealError
from toolcrib_server.tasks import Tasks

if TYPE_CHECKING:
    from toolcrib_server.store.replicas import Replicas

log = logging.getLogger(__name__)

T = TypeVar("T")

_READERS = 3
_RESERVE_READERS = 2
_MAX_WAITING = 10_000
"""Of one user's transactions."""
_STUCK_SECONDS = 2
_PROBE_BYTES = 64 * 1024
_FAILED = "The gateway cannot use its store just now. Try again; its log has the cause."
_KEY_CHECK = "key_check"


class Transaction:
    """A transaction that writes, and the cached things that it makes stale."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.execute = connection.execute
        self.changes: list[Change] = []

    def insert(self, table: sa.Table) -> sqlite.Insert:
        """An insert that can say what to do on a conflict, which both databases spell alike."""
        if self.connection.dialect.name == "sqlite":
            return sqlite.insert(table)
        return cast(sqlite.Insert, import_module("sqlalchemy.dialects.postgresql").insert(table))

    def plain(self, sql: str, *rows: Sequence[Any]) -> Any:
        """Run SQL with `?` for each value once for each row, and return the driver's cursor.

        For what every call or turn writes, where SQLAlchemy would cost more than the database.
        """
        dialect, cursor = self.connection.dialect, self.connection.connection.cursor()
        sql = sql if dialect.name == "sqlite" else sql.replace("?", "%s")
        base = dialect.loaded_dbapi.Error
        try:
            if len(rows) == 1:
                cursor.execute(sql, rows[0])
            elif rows:
                cursor.executemany(sql, rows)
        except base as error:
            failure = sa.exc.DBAPIError.instance(sql, None, error, base, dialect=dialect)
            raise failure from None
        return cursor

    def changed(self, topic: str, key: str) -> None:
        self.changes.append(Change(topic, key))


class _Lane:
    """Threads for one kind of transaction, which users share fairly."""

    def __init__(self, name: str, slots: int, reserve: int = 0) -> None:
        self.threads = ThreadPoolExecutor(slots + reserve, name)
        self.slots = FairSemaphore(slots, reserve=reserve)
        self.outages = 0
        self.busy_since: float | None = None


class Store:
    def __init__(self, backend: Backend, sealer: Sealer) -> None:
        self.sealer = sealer
        self.id = ""
        """Once it is open: tells it from other stores, and passes to its backups and copies."""
        self.changes = Changes()
        self._backend = backend
        self._readers = _Lane("store-read", _READERS, _RESERVE_READERS)
        self._writers = _Lane("store-write", 1)
        self._replicas: Replicas | None = None
        self._commits = Tasks()
        self._last_failure = ""
        self._failing = False

    @property
    def writable(self) -> bool:
        """False while it is locked, full or out of reach."""
        since = self._writers.busy_since
        return not self._failing and (since is None or time.monotonic() - since < _STUCK_SECONDS)

    async def probe(self) -> None:
        """Notice an outage that no write has met yet, and the end of one."""

        def needs_room(transaction: Transaction) -> None:
            row = {"name": "probe", "sealed": secrets.token_bytes(_PROBE_BYTES)}
            transaction.execute(tables.facts.insert(), row)
            transaction.execute(tables.facts.delete().where(tables.facts.c.name == "probe"))

        if self._failing:
            await self.write(needs_room, durable=False)
            self._failing, self._last_failure = False, ""
            log.warning("The store works again")
        elif not self._replicas:  # A replica's own connection tells it when it is cut off.
            await self.write(lambda _: None, durable=False)

    async def open(self, *, create: bool = True) -> None:
        """Migrate, and check that the sealing key is the store's. Raises `StartupError`."""
        try:
            if not create and not await self.read(migrations.known_revision):
                raise StartupError(f"{self._backend.name} holds no store.")
            await self.write(self._prepare)
        except SealError:
            raise StartupError(
                f"The store was sealed with another key. Set {SECRET_KEY_VARIABLE} to that key, or "
                "put its secret.key back in the data directory."
            ) from None
        except UnavailableError:
            raise StartupError(f"Cannot open the store: {self._last_failure}") from None
        if self._backend.conninfo:
            from toolcrib_server.store.replicas import Replicas

            self._replicas = Replicas(self._backend, self.changes, self.sealer.header.hex())
            await self._replicas.join()

    async def shared_with_another_key(self) -> bool:
        """Whether a gateway that runs on this store seals with another key."""
        return self._replicas is not None and await self._replicas.any_seals_otherwise()

    async def close(self) -> None:
        await self._commits.wait()
        if self._replicas:
            await self._replicas.leave()
        self._readers.threads.shutdown()
        self._writers.threads.shutdown()
        self._backend.engine.dispose()

    async def read(self, work: Callable[[sa.Connection], T]) -> T:
        def run() -> T:
            with self._backend.engine.connect() as connection:
                return work(connection)

        return await self._on(self._readers, run)

    async def write(self, work: Callable[[Transaction], T], *, durable: bool = True) -> T:
        """Run `work` all or nothing. Once it returns, no replica serves what it changed.

        Writers take turns, across replicas too, so what `work` has read stays true until it ends.
        A write that is not `durable` survives the gateway's death, but not the machine's.
        """
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        # A task of its own: if the caller goes away, the commit still happens and must be told.
        async def commit() -> None:
            try:
                value = await self._commit(work, durable)
            except Exception as error:
                if not outcome.done():
                    outcome.set_exception(error)
            else:
                if not outcome.done():
                    outcome.set_result(value)

        self._commits.start(commit())
        return await outcome

    async def delete(self, statement: sa.Delete, *, durable: bool = True) -> bool:
        """For rows that no cache holds. Returns whether there were any."""
        return await self.write(lambda t: t.execute(statement).rowcount > 0, durable=durable)

    async def _commit(self, work: Callable[[Transaction], T], durable: bool) -> T:
        replicas = self._replicas

        def run() -> tuple[T, list[Change]]:
            with self._backend.engine.connect() as connection:
                self._backend.begin(connection, durable=durable)
                transaction = Transaction(connection)
                value = work(transaction)
                if replicas and transaction.changes:
                    replicas.publish(notice, connection, transaction.changes)
                connection.commit()
                return value, transaction.changes

        with replicas.notice() if replicas else nullcontext(0) as notice:
            value, changes = await self._on(self._writers, run)
            self.changes.announce(changes)
            if replicas and changes:
                await replicas.until_heard(notice)
        return value

    async def _on(self, lane: _Lane, run: Callable[[], T]) -> T:
        user, outages = current_user.get(), lane.outages
        if lane.slots.waiting(user) >= _MAX_WAITING:
            raise UnavailableError("The gateway's store is too far behind. Try again shortly.")
        await lane.slots.acquire(user)
        # Asked when its turn comes, or each in a long queue would wait for its own timeout.
        if (lost := self._replicas and self._replicas.lost) or lane.outages > outages:
            lane.slots.release(user)
            raise UnavailableError(CUT_OFF if lost else _FAILED)

        def ended(done: asyncio.Future[T]) -> None:
            if isinstance(error := done.exception(), sa.exc.DBAPIError):
                self._note_failure(lane, error)
            lane.busy_since = None
            lane.slots.release(user)

        lane.busy_since = time.monotonic()
        running = asyncio.get_running_loop().run_in_executor(lane.threads, run)
        running.add_done_callback(ended)
        try:
            return await asyncio.shield(running)  # The thread is taken until it ends, in any case.
        except sa.exc.DBAPIError:
            raise UnavailableError(_FAILED) from None

    def _note_failure(self, lane: _Lane, error: sa.exc.DBAPIError) -> None:
        if (cause := cause_of(error)) != self._last_failure:
            log.error("The store failed: %s", cause)
        self._last_failure = cause
        if isinstance(error, sa.exc.OperationalError):
            self._failing = True
            lane.outages += 1

    def _prepare(self, transaction: Transaction) -> None:
        migrations.upgrade(transaction.connection)
        self._fact(transaction, _KEY_CHECK, "toolcrib")
        self.id = self._fact(transaction, "id", secrets.token_hex(4))

    def _fact(self, transaction: Transaction, name: str, first_value: str) -> str:
        query = sa.select(tables.facts.c.sealed).where(tables.facts.c.name == name)
        if sealed := transaction.execute(query).scalar():
            return self.sealer.open(sealed, name).decode()
        row = {"name": name, "sealed": self.sealer.seal(first_value.encode(), name)}
        transaction.execute(tables.facts.insert(), row)
        return first_value
