"""The queue in front of a gRPC stream's one writer."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

from toolcrib._limits import MAX_BATCH_BYTES

T = TypeVar("T")

_ITEM_OVERHEAD = 256
"""Counted for each item beside its payload, which also bounds the number of items in a batch."""


class Outbox(Generic[T]):
    """Many tasks put; one task takes batches and writes them.

    Concurrent writes kill a grpcio stream, and each message costs far more than an item in it. So a
    batch is whatever was already waiting, up to a size. Nothing waits for a batch to fill.
    """

    def __init__(self) -> None:
        self._items: deque[tuple[T, int]] = deque()
        self._filled = asyncio.Event()
        self._written = asyncio.Event()
        self._closed = False
        self.backlog = 0
        """Bytes that were put and are not yet written."""

    def put(self, item: T, size: int = 0) -> None:
        """Queue an item whose payload has `size` bytes. After `close` it is dropped."""
        if not self._closed:
            size += _ITEM_OVERHEAD
            self._items.append((item, size))
            self.backlog += size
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
            batch: list[T] = []
            taken = 0
            while self._items and (not batch or taken + self._items[0][1] <= MAX_BATCH_BYTES):
                item, size = self._items.popleft()
                batch.append(item)
                taken += size
            del item  # A large item must not stay alive while the stream is idle.
            yield batch
            del batch
            self.backlog -= taken
            self._written.set()
