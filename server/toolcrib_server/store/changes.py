"""Telling caches what a transaction has changed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Change(NamedTuple):
    topic: str
    key: str


class Changes:
    def __init__(self) -> None:
        self._listeners: defaultdict[str, list[Callable[[str], None]]] = defaultdict(list)

    def listen(self, topic: str, listener: Callable[[str], None]) -> None:
        self._listeners[topic].append(listener)

    async def announce(self, changes: Sequence[Change]) -> None:
        for topic, key in changes:
            for listener in self._listeners[topic]:
                listener(key)
