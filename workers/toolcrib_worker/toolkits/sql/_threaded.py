"""A `Database` over a driver that blocks. Each connection has a thread of its own."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

from toolcrib_worker import ConfigError, SetupContext, ToolError
from toolcrib_worker.toolkits.sql._connecting import setting_at_fault
from toolcrib_worker.toolkits.sql._declared import declare_tools
from toolcrib_worker.toolkits.sql._driver import (
    PREVIEW_LOCK_SECONDS,
    Call,
    Database,
    DeclaredRead,
    Outcome,
    Transaction,
)
from toolcrib_worker.toolkits.sql._errors import ConnectionLostError, ServerError, name_statement
from toolcrib_worker.toolkits.sql._pool import RECOVERY_SECONDS, Pool
from toolcrib_worker.toolkits.sql._rows import (
    CHUNK_BYTES,
    CHUNK_ROWS,
    CHUNK_SECONDS,
    Layout,
    Rows,
    chunks_of,
)
from toolcrib_worker.toolkits.sql._settings import SqlConfig
from toolcrib_worker.toolkits.sql._statement import Statement

T = TypeVar("T")
Row = Sequence[Any]

_MAX_FETCHED_ROWS = 256


class Result:
    """A running statement's rows. Reading them blocks."""

    def __init__(self, fetch: Callable[[int], Sequence[Row]], layout: Callable[[], Layout]) -> None:
        self.ended = False
        self._fetch = fetch
        self._layout = layout
        self._step = 1

    def read(self, max_rows: int, max_bytes: int, seconds: float = math.inf) -> list[bytes]:
        """Until the rows end, or a limit is passed."""
        rows: list[bytes] = []
        layout, size, until = self._layout(), 0, time.monotonic() + seconds
        while not self.ended and len(rows) <= max_rows and size <= max_bytes:
            wanted = min(self._step, max_rows + 1 - len(rows))
            found = self._fetch(wanted)
            self.ended = len(found) < wanted
            rows += (encoded := layout.rows([*chain.from_iterable(found)], len(found)))
            size += (added := sum(map(len, encoded)))
            # More at a time while the rows are small.
            fitting = CHUNK_BYTES * len(found) // (added + 1)
            self._step = max(1, min(4 * self._step, fitting, _MAX_FETCHED_ROWS))
            if time.monotonic() > until:
                break
        return rows

    def within(self, max_rows: int, max_bytes: int) -> Rows:
        rows = self.read(max_rows, max_bytes)
        return Rows.within(rows, self._layout(), max_rows, max_bytes)

    def skip_rest(self) -> None:
        while not self.ended:
            self.ended = not self._fetch(self._step)


class Session(ABC):
    """One connection. Its plain methods block, and but for `interrupt` they go through `run`."""

    def __init__(self) -> None:
        self.clean = self.reusable = True
        self.reused = False
        self.warnings: list[str] = []
        self._thread = ThreadPoolExecutor(1, "sql")
        self._job: Future[Any] | None = None

    @abstractmethod
    def begin(self, seconds: float, lock_seconds: float, *, read_only: bool, alone: bool) -> None:
        """Open a transaction, unless the statement to come runs `alone`."""

    @abstractmethod
    def start(self, statement: Statement) -> Result: ...

    @abstractmethod
    def check_read(self, statement: Statement) -> None:
        """Raise if a read-only transaction would not keep it from doing more than read."""

    @abstractmethod
    def prepare(self, statement: Statement, *, writes: bool) -> None: ...

    @abstractmethod
    def check_reversible(self, transaction: Transaction[Statement]) -> bool:
        """Whether a rollback is known to undo it. Raises if that is needed, and is not so."""

    @abstractmethod
    def change(self, statement: Statement, *, counted: bool, max_rows: int, room: int) -> Outcome:
        """Run a write to its end. If it is `counted`, cascades and triggers count too."""

    @abstractmethod
    def end(self, *, commit: bool) -> None: ...

    @abstractmethod
    def reset(self) -> None:
        """Roll back, and undo whatever else the call has done to the session."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop what is running. The session is closed afterwards."""

    @abstractmethod
    def disconnect(self) -> None: ...

    @property
    def busy(self) -> bool:
        return self._job is not None and not self._job.done()

    def run(self, function: Callable[[], T]) -> Awaitable[T]:
        self._job = job = self._thread.submit(function)
        return asyncio.wrap_future(job)

    async def recover(self) -> None:
        with suppress(ToolError, TimeoutError):
            async with asyncio.timeout(RECOVERY_SECONDS):
                if self.busy:
                    await asyncio.to_thread(self.interrupt)
                elif self.reusable:
                    await self.run(self.reset)
                    self.clean = True
                    return
                await self.run(self.disconnect)  # Its locks are gone before the call ends.

    def close(self) -> None:
        self._thread.submit(self.disconnect)
        self._thread.shutdown(wait=False)


AnySession = TypeVar("AnySession", bound=Session)


@dataclass(frozen=True, slots=True)
class _Borrowed(Generic[AnySession]):
    session: AnySession
    deadline: float

    async def run(self, function: Callable[[AnySession], T]) -> T:
        try:
            async with asyncio.timeout(self.deadline - time.monotonic()):
                return await self.session.run(lambda: function(self.session))
        except TimeoutError:
            report = {"message": "The statement ran out of time, and was stopped"}
            raise ServerError(report, timed_out=True) from None


class ThreadedDatabase(Database[Statement], Generic[AnySession]):
    def __init__(self, config: SqlConfig) -> None:
        super().__init__(config)
        self._pool = Pool(self._connect, config)

    @abstractmethod
    async def _connect(self) -> AnySession: ...

    @abstractmethod
    def _runs_alone(self, statement: Statement) -> bool:
        """Whether it cannot be part of a transaction."""

    @asynccontextmanager
    async def opened(self, setup: SetupContext[Any], field: str = "") -> AsyncIterator[None]:
        """Connect and declare the tools. `field` is the setting to blame for a failure."""
        async with aclosing(self._pool):
            try:
                await self._pool.release("", await self._pool.acquire(""))
            except ToolError as error:
                raise ConfigError(str(error), field=field or setting_at_fault(error)) from None
            await declare_tools(setup, self)
            yield

    async def inspect(self, call: Call, function: Callable[[AnySession], T]) -> T:
        """Run a function in a read-only transaction."""
        async with self._begun(call, read_only=True) as borrowed:
            return await borrowed.run(function)

    async def query(self, statement: Statement, call: Call, max_rows: int = 0) -> Rows:
        def run(session: AnySession) -> Rows:
            session.check_read(statement)
            return self._rows(session.start(statement), max_rows)

        return await self.inspect(call, run)

    async def read(self, read: DeclaredRead[Statement], call: Call) -> Rows:
        def run(session: AnySession) -> Rows:
            for statement in read.statements[:-1]:
                session.start(statement).skip_rest()
            return self._rows(session.start(read.statements[-1]))

        return await self.inspect(call, run)

    async def stream(self, statement: Statement, call: Call) -> AsyncGenerator[bytes, None]:
        async with self._begun(call, read_only=True) as borrowed:
            await borrowed.run(lambda session: session.check_read(statement))
            result = await borrowed.run(lambda session: session.start(statement))
            while not result.ended:
                rows = await borrowed.run(
                    lambda _: result.read(CHUNK_ROWS - 1, CHUNK_BYTES, CHUNK_SECONDS)
                )
                for chunk in chunks_of(rows):
                    yield chunk

    async def prepare(self, statement: Statement, call: Call, *, writes: bool) -> bool:
        if writes and self._runs_alone(statement):
            raise _not_in_a_transaction(statement)
        async with self._begun(call, read_only=not writes, alone=writes) as borrowed:
            await borrowed.run(lambda session: session.prepare(statement, writes=writes))
        return False

    async def transact(self, transaction: Transaction[Statement], call: Call) -> list[Outcome]:
        for change in transaction.changes:
            if self._runs_alone(change.statement):
                raise _not_in_a_transaction(change.statement)
        return await self._write(transaction, call, alone=False)

    async def execute(self, transaction: Transaction[Statement], call: Call) -> Outcome:
        if transaction.guarded or not self._runs_alone(transaction.changes[0].statement):
            return await super().execute(transaction, call)
        return (await self._write(transaction, call, alone=True))[0]

    async def _write(
        self, transaction: Transaction[Statement], call: Call, *, alone: bool
    ) -> list[Outcome]:
        reversible = False
        async with self._begun(
            call, read_only=False, alone=alone, preview=transaction.preview
        ) as borrowed:
            session = borrowed.session
            if not alone:
                reversible = await borrowed.run(lambda _: session.check_reversible(transaction))
            try:
                outcomes = await borrowed.run(lambda _: self._changes(session, transaction))
                transaction.check(outcomes)
                if not alone:
                    await session.run(lambda: session.end(commit=not transaction.dry_run))
            except ConnectionLostError as error:
                raise error.during_write() from None
            except ServerError as error:
                error.outcome_unknown = error.code == "TIMEOUT" and not reversible
                raise
        return outcomes

    def _changes(self, session: AnySession, transaction: Transaction[Statement]) -> list[Outcome]:
        outcomes, config, room = [], self.config, self.config.max_bytes
        for number, change in enumerate(transaction.changes, 1):
            try:
                outcome = session.change(
                    change.statement,
                    counted=transaction.guarded,
                    max_rows=config.max_rows,
                    room=max(0, room),
                )
                change.check(outcome.affected)
            except ToolError as error:
                if len(transaction.changes) > 1 and not isinstance(error, ConnectionLostError):
                    name_statement(error, number)
                raise
            outcomes.append(outcome)
            room -= len(outcome.members())
        return outcomes

    def _rows(self, result: Result, max_rows: int = 0) -> Rows:
        max_bytes = self.config.max_bytes
        return result.within(max_rows or self.config.max_rows, max_bytes).at_least_one(max_bytes)

    @asynccontextmanager
    async def _begun(
        self, call: Call, *, read_only: bool, alone: bool = False, preview: bool = False
    ) -> AsyncIterator[_Borrowed[AnySession]]:
        async def begin(session: AnySession) -> _Borrowed[AnySession]:
            seconds = self.time_limit(call, preview=preview)
            locks = PREVIEW_LOCK_SECONDS if preview else math.inf
            session.clean = False
            borrowed = _Borrowed(session, time.monotonic() + seconds)
            await borrowed.run(
                lambda _: session.begin(seconds, locks, read_only=read_only, alone=alone)
            )
            return borrowed

        async with self._pool.borrow(call, begin) as (_, borrowed):
            yield borrowed


def _not_in_a_transaction(statement: Statement) -> ToolError:
    return ToolError(
        f"{statement.command} cannot be undone, so nothing was run. Send it to db_execute "
        "by itself, without dry_run and max_affected."
    )
