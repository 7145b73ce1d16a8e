"""Queues in which one user's backlog does not delay another."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import filterfalse, islice
from typing import Generic, TypeVar

T = TypeVar("T")

STALL_SECONDS = 0.25
"""How long no slot may come free before a user who holds none is given one from the reserve."""

_CANDIDATES = 8
"""Users compared for each slot, so that a choice costs the same however many wait."""


class FairQueue(Generic[T]):
    """Who waits for a slot, and who holds one. The slots themselves are the owner's to count.

    Users are served in turn, those who hold the fewest slots first, and each user's own items in
    order. `on_stall` is called when `pop_starved`, having returned nothing, should be tried again.
    """

    def __init__(self, on_stall: Callable[[], None]) -> None:
        self._on_stall = on_stall
        self._waiting: OrderedDict[str, deque[T]] = OrderedDict()
        self._held: dict[str, int] = {}
        self._length = 0
        self._moved_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return self._length

    def waiting(self, user: str) -> int:
        return len(self._waiting.get(user, ()))

    def push(self, user: str, item: T, *, first: bool = False) -> None:
        items = self._waiting.setdefault(user, deque())
        (items.appendleft if first else items.append)(item)
        self._length += 1

    def discard(self, user: str, item: T) -> None:
        if item in (items := self._waiting.get(user, deque())):
            items.remove(item)
            self._length -= 1
            if not items:
                del self._waiting[user]

    def clear(self) -> list[T]:
        items = [item for items in self._waiting.values() for item in items]
        self._waiting.clear()
        self._length = 0
        return items

    def pop(self) -> tuple[str, T]:
        """The next item, whose user now holds a slot."""
        user, *others = islice(self._waiting, _CANDIDATES)
        if others:
            user = min(user, *others, key=lambda user: self._held.get(user, 0))
        self.hold(user)
        return user, self._next_of(user)

    def pop_starved(self) -> tuple[str, T] | None:
        """If the queue has stalled, an item of a user who holds no slot, and now holds one."""
        user = next(filterfalse(self._held.__contains__, self._waiting), None)
        if user is None:
            return None
        if (wait := self._moved_at + STALL_SECONDS - time.monotonic()) > 0:
            self._timer = self._timer or asyncio.get_running_loop().call_later(wait, self._stalled)
            return None
        self._held[user] = 1
        return user, self._next_of(user)

    def hold(self, user: str) -> None:
        """The user took a free slot."""
        self._held[user] = self._held.get(user, 0) + 1
        self._moved_at = time.monotonic()

    def release(self, user: str) -> None:
        if left := self._held.pop(user) - 1:
            self._held[user] = left

    def _next_of(self, user: str) -> T:
        items = self._waiting.pop(user)
        item = items.popleft()
        self._length -= 1
        if items:
            self._waiting[user] = items
        return item

    def _stalled(self) -> None:
        self._timer = None
        self._on_stall()


class FairSemaphore:
    """Shares `slots` between users. A user who is alone may take them all.

    A slot that comes free goes to a waiting user who holds the fewest. If none has come free for a
    quarter of a second, up to `reserve` more are lent, one each, to users who hold none.
    """

    def __init__(self, slots: int, *, reserve: int = 0) -> None:
        self._slots = slots
        self._reserve = reserve
        self._taken = 0
        self._queue: FairQueue[asyncio.Future[None]] = FairQueue(self._serve)

    def waiting(self, user: str) -> int:
        """How many of the user's requests wait."""
        return self._queue.waiting(user)

    async def acquire(self, user: str) -> None:
        """Wait for a slot. Give it back with `release`."""
        if self._taken < self._slots and not self._queue:
            self._taken += 1
            self._queue.hold(user)
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue.push(user, turn)
        self._serve()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._queue.discard(user, turn)
            else:
                self.release(user)
            raise

    def release(self, user: str) -> None:
        """Give back one of the user's slots."""
        self._taken -= 1
        self._queue.release(user)
        self._serve()

    def _serve(self) -> None:
        while self._queue and self._taken < self._slots + self._reserve:
            chosen = self._queue.pop() if self._taken < self._slots else self._queue.pop_starved()
            if chosen is None:
                return
            user, turn = chosen
            if turn.cancelled():
                self._queue.release(user)
            else:
                self._taken += 1
                turn.set_result(None)
