"""Keeping shelves' indexes current, and ranking over them, off the event loop.

Indexes are read and changed on one thread, so they need no lock. Its jobs are short: words are
counted elsewhere, and a shelf is indexed a batch at a time, so other users' searches get between.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from toolcrib import ResourceMatch
from toolcrib._protocol.limits import MIB
from toolcrib_server.library.cache import CachedScope
from toolcrib_server.library.entries import Entries, Entry, searchable
from toolcrib_server.search.ranking import excerpt, rank, spaced
from toolcrib_server.search.semantic import MAX_CHARS, Corpus, Embedder
from toolcrib_server.sharing.thread import FairThread

_BATCH_ENTRIES = 250
_BATCH_BYTES = MIB
_EXCERPT_BYTES = 16 * MIB
"""The most that one search reads for its excerpts."""


class Searcher:
    def __init__(self, embedder: Embedder | None) -> None:
        self._thread = FairThread("search")
        self._embedder = embedder

    def close(self) -> None:
        self._thread.close()

    async def search(
        self, shelves: Sequence[CachedScope], query: str, prefix: str, limit: int
    ) -> list[ResourceMatch]:
        """An earlier shelf's entry hides a later one's of the same name."""
        layers = [await self.catch_up(shelf) for shelf in shelves]
        corpora = [shelf.corpus for shelf in shelves]
        near = await self._embedder.similarities(query, corpora) if self._embedder else {}

        def best() -> list[tuple[int, Entry]]:
            visible = (
                (at, layers[at][name])
                for at, name in rank(query, [(shelf.index, ()) for shelf in shelves], near)
                if name.startswith(prefix)
                and name in layers[at]
                and not any(name in layer for layer in layers[:at])
            )
            return list(islice(visible, limit))

        found = await self._thread.run(best)
        excerpts = await _excerpts(shelves, found, query)
        return [
            ResourceMatch(**vars(entry.info), excerpt=excerpts.get(entry.info.name, ""))
            for _, entry in found
        ]

    async def catch_up(self, shelf: CachedScope) -> Entries:
        """Index what has changed. If this is cancelled, the next one goes on from there."""
        async with shelf.indexing:
            entries = await shelf.entries()
            if entries is not shelf.indexed_for and (entries or shelf.indexed):
                for names in _batches(await self._thread.run(_missing, shelf, entries)):
                    contents = await shelf.contents(names)
                    await self._thread.run(_add, shelf, await asyncio.to_thread(_count, contents))
                    if self._embedder:
                        shelf.openings |= {e.info.name: _opening(e, raw) for e, raw in contents}
                gone = await self._thread.run(lambda: list(shelf.indexed.keys() - entries.keys()))
                for at in range(0, len(gone), _BATCH_ENTRIES):
                    await self._thread.run(_remove, shelf, gone[at : at + _BATCH_ENTRIES])
                if self._embedder:
                    shelf.openings = {n: text for n, text in shelf.openings.items() if n in entries}
                    shelf.corpus = Corpus(shelf.openings)
                shelf.indexed_for = entries
            return entries


def _missing(shelf: CachedScope, entries: Entries) -> list[Entry]:
    return [entry for name, entry in entries.items() if shelf.indexed.get(name) != entry.revision]


def _batches(entries: list[Entry]) -> Iterator[list[str]]:
    names: list[str] = []
    size = 0
    for entry in entries:
        names.append(entry.info.name)
        size += entry.info.size
        if size >= _BATCH_BYTES or len(names) == _BATCH_ENTRIES:
            yield names
            names, size = [], 0
    if names:
        yield names


def _count(contents: list[tuple[Entry, bytes]]) -> list[tuple[Entry, Counter[str]]]:
    return [(entry, searchable(entry.info, content)) for entry, content in contents]


def _opening(entry: Entry, content: bytes) -> str:
    info = entry.info
    text = "" if info.binary else content[: 4 * MAX_CHARS].decode(errors="ignore")
    return f"{spaced(info.name)}. {info.description} {text}"[:MAX_CHARS]


def _add(shelf: CachedScope, counted: list[tuple[Entry, Counter[str]]]) -> None:
    for entry, counts in counted:
        shelf.index.put(entry.info.name, counts)
        shelf.indexed[entry.info.name] = entry.revision


def _remove(shelf: CachedScope, names: list[str]) -> None:
    for name in names:
        shelf.index.remove(name)
        shelf.indexed.pop(name, None)


async def _excerpts(
    shelves: Sequence[CachedScope], found: list[tuple[int, Entry]], query: str
) -> dict[str, str]:
    wanted: dict[int, list[str]] = {}
    room = _EXCERPT_BYTES
    for at, entry in found:
        if not entry.info.binary and entry.info.size <= room:
            room -= entry.info.size
            wanted.setdefault(at, []).append(entry.info.name)
    texts = [pair for at, names in wanted.items() for pair in await shelves[at].contents(names)]
    return await asyncio.to_thread(
        lambda: {e.info.name: excerpt(raw.decode(), query) for e, raw in texts if not e.info.binary}
    )
