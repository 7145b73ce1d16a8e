"""What the tools ask of a database. Each plugin implements `Database` and `Catalog`."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from toolcrib_worker import ToolError, to_json
from toolcrib_worker.toolkits.sql._placeholders import Params
from toolcrib_worker.toolkits.sql._rows import Rows
from toolcrib_worker.toolkits.sql._settings import SqlConfig

PREVIEW_SECONDS = 3.0
PREVIEW_LOCK_SECONDS = 1
MAX_PLAN_LINES = 10_000


class Call(Protocol):
    """What a database needs to know of the call that it serves. A `Context` is one."""

    @property
    def user_id(self) -> str: ...

    @property
    def time_remaining(self) -> float: ...

    def warn(self, message: str) -> None: ...


class Statement(Protocol):
    """SQL and its parameters, checked as far as that can be done without the database."""

    verb: str
    """Its first word, in lower case."""
    names: Sequence[str]
    """Of its `:name` placeholders."""


S = TypeVar("S", bound=Statement)


@dataclass(frozen=True, slots=True)
class Change(Generic[S]):
    statement: S
    max_affected: int | None = None

    def check(self, affected: int) -> None:
        if self.max_affected is not None and affected > self.max_affected:
            raise _too_many("The statement", affected, self.max_affected)


@dataclass(frozen=True, slots=True)
class Outcome:
    command: str
    affected: int
    returned: Rows | None

    def members(self) -> bytes:
        """As the members of a JSON object."""
        text = b'"affected":%d,"command":%b' % (self.affected, to_json(self.command).encode())
        return b"%b,%b" % (text, self.returned.members()) if self.returned else text


@dataclass(frozen=True, slots=True)
class Transaction(Generic[S]):
    """Changes to make, all or nothing."""

    changes: Sequence[Change[S]]
    dry_run: bool = False
    preview: bool = False
    """A dry run that nobody has approved: it must be brief, and leave no trace."""
    max_affected: int | None = None
    """For all the changes together."""
    previewed: int | None = None
    """The count that the approver saw."""

    @property
    def guarded(self) -> bool:
        """Whether its count of rows may have it rolled back."""
        limits = [self.max_affected, self.previewed, *(c.max_affected for c in self.changes)]
        return self.dry_run or any(limit is not None for limit in limits)

    def check(self, outcomes: Sequence[Outcome]) -> None:
        """Raise if it must not be committed."""
        affected = sum(outcome.affected for outcome in outcomes)
        if self.max_affected is not None and affected > self.max_affected:
            raise _too_many("The call", affected, self.max_affected)
        if self.previewed is not None and affected > self.previewed:
            raise ToolError(
                f"The call affected {affected} rows, more than the {self.previewed} in the preview "
                "that was approved, and was rolled back. Send it again for a new approval.",
                data={"affected": affected, "previewed": self.previewed},
            )


def _too_many(what: str, affected: int, most: int) -> ToolError:
    return ToolError(
        f"{what} affected {affected} rows, more than max_affected ({most}), and was rolled back. "
        "Check its WHERE clause. Cascades and triggers count too.",
        data={"affected": affected, "max_affected": most},
    )


@dataclass(slots=True)
class DeclaredRead(Generic[S]):
    """A declared tool's statements, the last of which gives the rows."""

    statements: Sequence[S]
    pure: bool
    """Whether `Database.prepare` found that they leave nothing behind in a session."""


class Catalog(Protocol):
    """One call's view of the tables. A *listed* name is one that means that table in SQL."""

    def quote(self, name: str) -> str:
        """A column's name as SQL must write it."""

    async def names(self) -> list[str]:
        """Every table's listed name, in order."""

    async def page(self, text: str, limit: int, offset: int) -> tuple[list[dict[str, Any]], int]:
        """Some of the tables whose names hold `text`, and how many do."""

    async def find(self, name: str) -> str | None:
        """The listed name of the table that somebody means."""

    async def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """What `db_describe_table` says of each. A member that does not apply may be None."""


class Database(ABC, Generic[S]):
    def __init__(self, config: SqlConfig) -> None:
        self.config = config
        # A stream holds its connection for as long as its reader likes, so one is left to others.
        self._max_streams = max(1, config.pool_size - 1)
        self._streams: Counter[str] = Counter()

    @abstractmethod
    def statement(self, sql: str, params: Params | None) -> S: ...

    @abstractmethod
    async def query(self, statement: S, call: Call) -> Rows:
        """Run a caller's statement, if it only reads. Past a limit, it is stopped."""

    @abstractmethod
    def stream(self, statement: S, call: Call) -> AsyncGenerator[bytes, None]:
        """Yield rows, joined by commas. While this is suspended, the database waits."""

    @abstractmethod
    async def explain(self, sql: str, params: Params | None, call: Call, analyze: bool) -> Rows:
        """The plan, as rows whose last column is a part of its text."""

    @abstractmethod
    async def prepare(self, statement: S, call: Call, *, writes: bool) -> bool:
        """Raise for a mistake in a declared statement, without running it. Say if it is pure."""

    @abstractmethod
    async def read(self, read: DeclaredRead[S], call: Call) -> Rows: ...

    @abstractmethod
    async def transact(self, transaction: Transaction[S], call: Call) -> list[Outcome]: ...

    async def execute(self, transaction: Transaction[S], call: Call) -> Outcome:
        """Make one change, which may be of a kind that cannot run in a transaction."""
        return (await self.transact(transaction, call))[0]

    @abstractmethod
    def catalog(self, call: Call) -> Catalog: ...

    def time_limit(self, call: Call, *, preview: bool = False) -> float:
        """Just short of the call's own, so that the database can say that nothing was done."""
        left = min(call.time_remaining, PREVIEW_SECONDS if preview else math.inf)
        return min(left - min(0.1, left / 20), self.config.statement_timeout or math.inf)

    @contextmanager
    def streaming(self, user: str) -> Iterator[None]:
        if self._streams[user] >= self._max_streams:
            raise ToolError(
                f"You have {self._max_streams} streams open, which is all that pool_size allows. "
                "Try again when one has ended.",
                code="OVERLOADED",
                retryable=True,
            )
        self._streams[user] += 1
        try:
            yield
        finally:
            self._streams -= Counter([user])
