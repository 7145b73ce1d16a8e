"""Making up for deletions that a replica did not hear of.

A cache is simply emptied after a gap. What is running on behalf of a row must be told.
"""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

import sqlalchemy as sa

from toolcrib import UnavailableError
from toolcrib_server.store.changes import Change
from toolcrib_server.store.database import Store

_RETRY_SECONDS = 0.25


class MissedDeletions:
    def __init__(
        self, store: Store, topic: str, column: sa.Column[str], in_use: Callable[[], Iterable[str]]
    ) -> None:
        """After each gap, announces under `topic` the ids `in_use` that have left `column`."""
        self._store = store
        self._topic = topic
        self._column = column
        self._in_use = in_use
        self._gap = asyncio.Event()
        store.changes.on_gap.append(self._gap.set)

    async def run(self) -> None:
        while True:
            await self._gap.wait()
            self._gap.clear()
            try:
                gone = await self._store.read(partial(self._gone, set(self._in_use())))
            except UnavailableError:
                self._gap.set()
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._store.changes.announce([Change(self._topic, key) for key in gone])

    def _gone(self, ids: set[str], connection: sa.Connection) -> set[str]:
        kept = sa.select(self._column).where(self._column.in_(ids))
        return ids.difference(connection.scalars(kept))
