"""What the gateway remembers of each scope's resources and prompts.

A change drops a shelf's entries from the cache. The shelf keeps the last ones that it saw, and its
index, so that catching up costs only what has changed.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import get_args

import sqlalchemy as sa

from toolcrib_server.library.entries import Draft, Entries, Entry, Kind
from toolcrib_server.library.rows import TOPIC, Owner, Rows, key_of
from toolcrib_server.search.ranking import Index
from toolcrib_server.search.semantic import Corpus
from toolcrib_server.store.cache import Cache
from toolcrib_server.store.database import Store

IDLE_SECONDS = 1800
MAX_CACHED_WORDS = 20_000_000
_WORDS_PER_ENTRY = 50
"""An entry takes about as much memory as this many words of an index."""


class CachedScope(ABC):
    """One kind of entry in one scope. Only the search thread changes `index` and `indexed`."""

    def __init__(self) -> None:
        self.index: Index[str] = Index()
        self.indexed: dict[str, str] = {}
        """The revision that the index has of each name."""
        self.openings: dict[str, str] = {}
        """What is embedded of each entry, if search goes by meaning."""
        self.corpus = Corpus({})
        self.indexed_for: Entries | None = None
        self.indexing = asyncio.Lock()

    @abstractmethod
    async def entries(self) -> Entries: ...

    @abstractmethod
    async def contents(self, names: list[str]) -> list[tuple[Entry, bytes]]:
        """As they are now, in any order. One that has gone is left out."""


class FolderShelf(CachedScope):
    def __init__(self, drafts: Sequence[Draft] = ()) -> None:
        super().__init__()
        self._entries = {draft.entry.info.name: draft.entry for draft in drafts}
        self._contents = {draft.entry.info.name: draft.content for draft in drafts}

    async def entries(self) -> Entries:
        return self._entries

    async def contents(self, names: list[str]) -> list[tuple[Entry, bytes]]:
        return [(self._entries[name], self._contents[name]) for name in names]


class StoredShelf(CachedScope):
    def __init__(self, store: Store, cache: Cache[Entries], key: str, owner: Owner) -> None:
        super().__init__()
        self.owner = owner
        self.rows = Rows(store.sealer, key)
        self.last_seen: Entries = {}
        self.used_at = 0.0
        self._store = store
        self._cache = cache

    async def entries(self) -> Entries:
        self.last_seen = await self._cache.get(self.rows.key)
        return self.last_seen

    async def contents(self, names: list[str]) -> list[tuple[Entry, bytes]]:
        return await self._store.read(lambda connection: self.rows.contents(connection, names))

    async def put(self, drafts: Sequence[Draft], *, replace: bool) -> None:
        await self._store.write(
            lambda transaction: self.rows.put(transaction, self.owner, drafts, replace=replace),
            durable=not self.owner.session_id,
        )

    async def delete(self, name: str) -> bool:
        return await self._store.write(lambda transaction: self.rows.delete(transaction, name))


class Shelves:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache = Cache(store, TOPIC, self._load)
        self._held: dict[str, StoredShelf] = {}

    def of(self, kind: Kind, owner: Owner) -> StoredShelf:
        key = key_of(kind, owner.scope_id)
        if (shelf := self._held.get(key)) is None:
            shelf = self._held[key] = StoredShelf(self._store, self._cache, key, owner)
        shelf.used_at = time.monotonic()
        return shelf

    def forget(self, scope_id: str) -> None:
        for kind in get_args(Kind):
            self._drop(key_of(kind, scope_id))

    async def sweep(self) -> None:
        """Drop users' shelves that are idle, and the least recently used if they hold too much."""
        idle_since = time.monotonic() - IDLE_SECONDS
        words = 0
        for shelf in sorted(self._held.values(), key=lambda shelf: -shelf.used_at):
            words += shelf.index.size + _WORDS_PER_ENTRY * (len(shelf.last_seen) + 1)
            if shelf.owner.user_id and (shelf.used_at < idle_since or words > MAX_CACHED_WORDS):
                self._drop(shelf.rows.key)

    def _drop(self, key: str) -> None:
        self._held.pop(key, None)
        self._cache.forget(key)

    def _load(self, connection: sa.Connection, key: str) -> Entries:
        shelf = self._held.get(key)  # It may have been dropped while in use.
        return Rows(self._store.sealer, key).entries(connection, shelf.last_seen if shelf else {})
