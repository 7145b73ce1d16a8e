"""Filtering and searching what a view holds."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from toolcrib_server.catalog.entry import Entry, Target
from toolcrib_server.catalog.view import View
from toolcrib_server.pool.offers import Offer, ToolSet
from toolcrib_server.ranking import Index, rank, words

_indexes: WeakKeyDictionary[ToolSet, Index[str]] = WeakKeyDictionary()


def list_toolkits(view: View, tags: Sequence[str] = (), category: str = "") -> list[Offer]:
    return [
        offer
        for offer in view.toolkits()
        if _has_any(offer.definition.tags, tags)
        and category.lower() in ("", offer.definition.category.lower())
    ]


def list_tools(view: View, tags: Sequence[str] = (), query: str = "") -> list[Target]:
    """In listing order, or with a query best match first."""
    targets = _search(view, query) if query.strip() else view.targets()
    return [
        target
        for target in targets
        if _has_any(target.tool.tags, tags) or _has_any(target.entry.offer.definition.tags, tags)
    ]


def _has_any(have: Iterable[str], wanted: Sequence[str]) -> bool:
    return not wanted or not {tag.lower() for tag in wanted}.isdisjoint(map(str.lower, have))


def _search(view: View, query: str) -> list[Target]:
    entries = list(view.entries.values())
    ranked = rank(query, [(_index(entry.tools), _shared_words(entry)) for entry in entries])
    found = [
        Target(entries[at], tool)
        for at, name in ranked
        if (tool := entries[at].tool(name)) and not entries[at].objection(tool)
    ]
    exact = query.strip().lower()
    found.sort(key=lambda target: exact != target.tool.name and exact != target.path)
    return found


def _index(tools: ToolSet) -> Index[str]:
    if (index := _indexes.get(tools)) is None:
        index = _indexes[tools] = Index()
        for name, tool in tools.by_name.items():
            tags = " ".join(tool.tags)
            index.add(name, [(name, 4), (tool.title, 2), (tags, 2), (tool.description[:4000], 1)])
    return index


def _shared_words(entry: Entry) -> set[str]:
    toolkit = entry.offer.definition
    return set(words(" ".join([entry.configuration.name, toolkit.name, *toolkit.tags])))
