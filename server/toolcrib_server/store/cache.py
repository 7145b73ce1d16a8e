"""Rows that are read once and kept until a transaction changes them."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import sqlalchemy as sa

from toolcrib_server.store.database import Store

V = TypeVar("V")

_MAX_ENTRIES = 50_000


class Cache(Generic[V]):
    """`load` runs on a store thread. What it raises, and None, are passed on and not kept."""

    def __init__(self, store: Store, topic: str, load: Callable[[sa.Connection, str], V]) -> None:
        self._store = store
        self._load = load
        self.entries: dict[str, V] = {}
        self._loading: dict[str, asyncio.Event] = {}
        self._changes = store.changes
        store.changes.listen(topic, self.forget)
        store.changes.on_gap += [self.entries.clear, self._loading.clear]

    async def get(self, key: str) -> V:
        if time.monotonic() > self._changes.trusted_until:
            await self._changes.catch_up()
        while (value := self.entries.get(key)) is None:
            if loading := self._loading.get(key):
                await loading.wait()
                continue
            loading = self._loading[key] = asyncio.Event()
            try:
                value = await self._store.read(lambda connection: self._load(connection, key))
            finally:
                loading.set()
                # If it was forgotten meanwhile, what was read may be from before the change.
                if current := self._loading.get(key) is loading:
                    del self._loading[key]
            if current and value is not None:
                self.put(key, value)
            return value
        return value

    def held(self, keys: Iterable[str]) -> list[V] | None:
        """Their values, if `get` would give each without waiting."""
        if time.monotonic() > self._changes.trusted_until:
            return None
        try:
            return list(map(self.entries.__getitem__, keys))
        except KeyError:
            return None

    def put(self, key: str, value: V) -> None:
        if len(self.entries) >= _MAX_ENTRIES:
            del self.entries[next(iter(self.entries))]
        self.entries[key] = value

    def forget(self, key: str) -> None:
        self.entries.pop(key, None)
        self._loading.pop(key, None)
