"""Filtering and searching what a view holds."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

from toolcrib import ToolDefinition
from toolcrib_server.catalog.entry import Entry, Target
from toolcrib_server.catalog.view import View
from toolcrib_server.pool.offers import Offer, ToolSet
from toolcrib_server.search.ranking import Index, rank, spaced, words
from toolcrib_server.search.semantic import MAX_CHARS, Corpus

MAX_MATCHES = 100

_LONGEST_PATH = 1000

_indexes: WeakKeyDictionary[ToolSet, asyncio.Future[tuple[Index[str], Corpus]]] = (
    WeakKeyDictionary()
)


def list_toolkits(view: View, tags: Sequence[str] = (), category: str = "") -> list[Offer]:
    wanted = {tag.lower() for tag in tags}
    category = category.lower()
    return [
        offer
        for offer in view.toolkits()
        if _has_any(offer.definition.tags, wanted)
        and category in ("", offer.definition.category.lower())
    ]


async def list_tools(
    view: View, tags: Sequence[str] = (), query: str = "", *, include_deferred: bool = False
) -> list[Target]:
    """In listing order, or with a query its best matches, which may be deferred."""
    if query.strip():
        return list(islice(_tagged(await _search(view, query), tags), MAX_MATCHES))
    return [t for t in _tagged(view.targets(), tags) if include_deferred or not t.deferred]


def _tagged(targets: Iterable[Target], tags: Sequence[str]) -> Iterator[Target]:
    wanted = {tag.lower() for tag in tags}
    for target in targets:
        if _has_any((*target.tool.tags, *target.entry.offer.definition.tags), wanted):
            yield target


def _has_any(have: Iterable[str], wanted: set[str]) -> bool:
    return not wanted or not wanted.isdisjoint(map(str.lower, have))


async def _search(view: View, query: str) -> Iterator[Target]:
    entries = list(view.entries.values())
    indexes = [await _index(entry.tools) for entry in entries]
    groups = [(index, _shared_words(e)) for e, (index, _) in zip(entries, indexes, strict=True)]
    corpora = [corpus for _, corpus in indexes]
    near = await view.embedder.similarities(query, corpora) if view.embedder else {}
    exact = query.strip()[:_LONGEST_PATH].lower()
    named = [
        (at, name)
        for at, entry in enumerate(entries)
        for name in (exact, exact.removeprefix(f"{entry.configuration.name}."))
    ]
    return (
        Target(entries[at], tool)
        for at, name in dict.fromkeys([*named, *rank(query, groups, near)])
        if (tool := entries[at].tool(name)) and entries[at].shows(tool)
    )


async def _index(tools: ToolSet) -> tuple[Index[str], Corpus]:
    """It is built once, on a thread: a large one would hold up every call."""
    if (index := _indexes.get(tools)) is None:
        loop = asyncio.get_running_loop()
        index = _indexes[tools] = loop.run_in_executor(None, _build, [*tools.by_name.values()])
    return await asyncio.shield(index)


def _build(tools: Sequence[ToolDefinition]) -> tuple[Index[str], Corpus]:
    index = Index[str]()
    for tool in tools:
        tags, about = " ".join(tool.tags), tool.description[:4000]
        index.add(tool.name, [(tool.name, 4), (tool.title, 2), (tags, 2), (about, 1)])
    texts = {t.name: f"{spaced(t.name)}: {t.description or t.title}"[:MAX_CHARS] for t in tools}
    return index, Corpus(texts)


def _shared_words(entry: Entry) -> set[str]:
    toolkit = entry.offer.definition
    return set(words(" ".join([entry.configuration.name, toolkit.name, *toolkit.tags])))
