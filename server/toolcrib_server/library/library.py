"""What doors and tools may do with resources and prompts. An empty `session_id` means none.

Methods raise `ToolcribError`. What they return shares its metadata with a cache: do not change it.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from toolcrib import InvalidRequestError, Prompt, PromptInfo, Resource, ResourceInfo, ResourceMatch
from toolcrib._formats import templates
from toolcrib._protocol.models import Scope
from toolcrib_server.catalog import sessions
from toolcrib_server.identity.caller import Caller
from toolcrib_server.library.cache import FolderShelf, Shelves
from toolcrib_server.library.collection import Collection
from toolcrib_server.library.entries import Entry, normal
from toolcrib_server.library.folder import read_folder
from toolcrib_server.library.search import Searcher
from toolcrib_server.search.semantic import Embedder
from toolcrib_server.settings.model import LibraryFolders
from toolcrib_server.store.database import Store
from toolcrib_server.tasks import Tasks

MAX_MATCHES = 100


class Resources:
    def __init__(self, collection: Collection, searcher: Searcher) -> None:
        self._collection = collection
        self._searcher = searcher
        self.remove = collection.remove
        self.layers = collection.layers

    async def add(
        self,
        caller: Caller,
        session_id: str,
        resources: Sequence[Resource],
        scope: Scope | None,
        *,
        replace: bool = False,
    ) -> list[ResourceInfo]:
        added = await self._collection.add(caller, session_id, resources, scope, replace=replace)
        return [entry.info for entry in added]

    async def get(self, caller: Caller, session_id: str, name: str) -> Resource:
        entry, raw = await self._collection.get(caller, session_id, name)
        return Resource(**vars(entry.info), content=raw if entry.info.binary else raw.decode())

    async def search(
        self, caller: Caller, session_id: str, query: str, prefix: str = "", limit: int = 10
    ) -> list[ResourceMatch]:
        if not 1 <= limit <= MAX_MATCHES:
            raise InvalidRequestError(f"limit must be from 1 to {MAX_MATCHES}.")
        shelves = await self._collection.visible(caller, session_id)
        return await self._searcher.search(shelves, query, normal(prefix), limit)

    async def list(
        self,
        caller: Caller,
        session_id: str,
        prefix: str = "",
        after: str = "",
        limit: int | None = None,
    ) -> Sequence[ResourceInfo]:
        """By name, from the first one past `after`."""
        entries = await self._collection.listed(caller, session_id, prefix, after, limit)
        return [entry.info for entry in entries]


class Prompts:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self.remove = collection.remove
        self.layers = collection.layers

    async def add(
        self,
        caller: Caller,
        session_id: str,
        prompt: Prompt,
        scope: Scope | None,
        *,
        replace: bool = False,
    ) -> PromptInfo:
        (entry,) = await self._collection.add(caller, session_id, [prompt], scope, replace=replace)
        return _prompt_info(entry)

    async def get(self, caller: Caller, session_id: str, name: str) -> Prompt:
        entry, raw = await self._collection.get(caller, session_id, name)
        return Prompt(**vars(_prompt_info(entry)), template=raw.decode())

    async def render(
        self, caller: Caller, session_id: str, name: str, values: Mapping[str, Any]
    ) -> str:
        prompt = await self.get(caller, session_id, name)
        return await asyncio.to_thread(templates.render, prompt.name, prompt.template, values)

    async def list(
        self,
        caller: Caller,
        session_id: str,
        prefix: str = "",
        after: str = "",
        limit: int | None = None,
    ) -> Sequence[PromptInfo]:
        """By name, from the first one past `after`."""
        entries = await self._collection.listed(caller, session_id, prefix, after, limit)
        return await asyncio.to_thread(lambda: [_prompt_info(entry) for entry in entries])


def _prompt_info(entry: Entry) -> PromptInfo:
    info = entry.info
    return PromptInfo(
        info.name,
        description=info.description,
        metadata=info.metadata,
        scope=info.scope,
        slots=list(entry.slots),
        updated_at=info.updated_at,
    )


class Library:
    def __init__(
        self,
        store: Store,
        open_ones: sessions.Sessions,
        folders: LibraryFolders,
        embedder: Embedder | None,
    ) -> None:
        self._folders = folders
        self._shelves = Shelves(store)
        self._searcher = Searcher(embedder)
        self._resources = Collection("resource", self._shelves, open_ones)
        self._prompts = Collection("prompt", self._shelves, open_ones)
        self.resources = Resources(self._resources, self._searcher)
        self.prompts = Prompts(self._prompts)
        store.changes.listen(sessions.TOPIC, self._shelves.forget)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Read the operator's folders, and index them in the background. Raises `StartupError`."""
        folders = self._folders
        self._resources.folder = FolderShelf(
            await asyncio.to_thread(read_folder, "resource", folders.resources, folders.encoding)
        )
        self._prompts.folder = FolderShelf(
            await asyncio.to_thread(read_folder, "prompt", folders.prompts, folders.encoding)
        )
        chores = Tasks()
        chores.repeat(10, self._shelves.sweep)
        for shelf in self._resources.shared():
            chores.start(self._searcher.catch_up(shelf))
        try:
            yield
        finally:
            await chores.close()
            self._searcher.close()
