"""The queue in front of a gRPC stream's one writer."""

import asyncio
import operator
from collections import deque
from collections.abc import AsyncIterator, Callable
from itertools import takewhile
from typing import Generic, TypeVar

T = TypeVar("T")

FULL_BYTES = 128 * 1024
"""A batch takes no further item past this size, at which a message's own cost no longer shows."""

_LONG_BACKLOG = 8 * FULL_BYTES

_FULL_ITEMS = 16
"""A longer queue is sent in halves, so that the reader and the writer overlap."""

_ITEM_OVERHEAD = 256
"""Counted for each item beside its payload, which also bounds the number of items in a batch."""

_QUIET_TURNS = 5
"""So many turns of the event loop take a call from its socket to its result."""


class Outbox(Generic[T]):
    """Many tasks put; one task takes batches and writes them.

    Concurrent writes kill a grpcio stream, and each message costs far more than an item in it. So a
    batch is whatever was already waiting, up to a size. While `more_to_come()`, work that is ready
    to run goes first and may add to it. Nothing waits on a clock for a batch to fill.
    """

    def __init__(self, more_to_come: Callable[[], object] = lambda: False) -> None:
        self._more_to_come = more_to_come
        self._items: deque[tuple[T, int, str | None]] = deque()
        self._filled = asyncio.Event()
        self._written = asyncio.Event()
        self._closed = False
        self.backlog = 0
        """Bytes that were put and are not yet written."""

    def put(self, item: T, size: int = 0, user: str | None = None) -> None:
        """Queue an item whose payload has `size` bytes. After `close` it is dropped.

        In a long backlog, one user's item passes those of others. Nothing passes an item of nobody.
        """
        if not self._closed:
            size += _ITEM_OVERHEAD
            if user is None or self.backlog < _LONG_BACKLOG:
                self._items.append((item, size, user))
            else:
                behind = (each[2] in (user, None) for each in reversed(self._items))
                passed = sum(1 for _ in takewhile(operator.not_, behind))
                self._items.insert(len(self._items) - passed, (item, size, user))
            self.backlog += size
            if len(self._items) == 1:
                self._filled.set()

    def close(self) -> None:
        """Let `batches` end after what is already queued."""
        self._closed = True
        self._filled.set()
        self._written.set()

    async def wait_below(self, backlog: int) -> None:
        """Wait until the writer is less than `backlog` bytes behind, or the outbox is closed."""
        while self.backlog >= backlog and not self._closed:
            self._written.clear()
            await self._written.wait()

    async def batches(self) -> AsyncIterator[list[T]]:
        """Yield batches in order. A batch counts as written when the next one is asked for."""
        while self._items or not self._closed:
            if not self._items:
                self._filled.clear()
                await self._filled.wait()
                continue
            if self._more_to_come():
                await self._gather()
            batch, taken = self._take()
            yield batch
            del batch  # A large item must not stay alive while the stream is idle.
            self.backlog -= taken
            self._written.set()

    async def _gather(self) -> None:
        items, quiet = self._items, 0
        while quiet < _QUIET_TURNS and len(items) < _FULL_ITEMS and self.backlog < FULL_BYTES:
            before = len(items)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(items) == before else 0

    def _take(self) -> tuple[list[T], int]:
        items, taken = self._items, 0
        batch: list[T] = []
        for _ in range(min(len(items), max(_FULL_ITEMS, len(items) // 2))):
            if batch and taken + items[0][1] > FULL_BYTES:
                break
            item, size, _ = items.popleft()
            batch.append(item)
            taken += size
        return batch, taken
