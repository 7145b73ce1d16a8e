"""What a caller sees of one kind of entry, and where they may put one. As for configurations."""

import asyncio
import heapq
from collections.abc import Sequence

from toolcrib import (
    InvalidRequestError,
    NotFoundError,
    Prompt,
    Resource,
    ToolDefinition,
)
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.models import Scope
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.library.cache import CachedScope, FolderShelf, Shelves, StoredShelf
from toolcrib_server.library.entries import Entries, Entry, Kind, draft, normal
from toolcrib_server.library.rows import Owner, reserved


class Collection:
    def __init__(self, kind: Kind, shelves: Shelves, sessions: Sessions) -> None:
        self.folder = FolderShelf()
        self._kind = kind
        self._shelves = shelves
        self._sessions = sessions
        name = "prompts.get" if kind == "prompt" else "get"
        self._reading = ToolDefinition(name=name, side_effects="read")
        """A role that may call this tool may read the operator's entries, by any door."""

    def shared(self) -> list[CachedScope]:
        return [self.folder, self._shelves.of(self._kind, Owner())]

    async def visible(self, caller: Caller, session_id: str) -> list[CachedScope]:
        """Those that hide others come first. Raises `SessionExpiredError`."""
        shared = [] if caller.role.objection(self._reading, "resources") else self.shared()
        return [*shared, *await self._own(caller, session_id)]

    async def add(
        self,
        caller: Caller,
        session_id: str,
        items: Sequence[Resource | Prompt],
        scope: Scope | None,
        *,
        replace: bool,
    ) -> list[Entry]:
        where: Scope = scope or ("session" if session_id else "user")
        owner = await self._owner(caller, session_id, where)
        drafts = await asyncio.to_thread(lambda: [draft(item, where) for item in items])
        for each in drafts:
            await self._refuse_if_in_folder(each.entry.info.name, where)
        if drafts:
            await self._shelves.of(self._kind, owner).put(drafts, replace=replace)
        return [each.entry for each in drafts]

    async def remove(self, caller: Caller, session_id: str, name: str, scope: Scope | None) -> bool:
        name = normal(name)
        if scope:
            shelves = [self._shelves.of(self._kind, await self._owner(caller, session_id, scope))]
        else:
            shelves = await self._own(caller, session_id)
        for shelf in shelves:
            if name in await shelf.entries():
                return await shelf.delete(name)
        if scope == "operator":
            await self._refuse_if_in_folder(name, scope)
        return False

    async def get(self, caller: Caller, session_id: str, name: str) -> tuple[Entry, bytes]:
        name = normal(name)
        layers = []
        for shelf in await self.visible(caller, session_id):
            layers.append(await shelf.entries())
            if name in layers[-1] and (found := await shelf.contents([name])):
                return found[0]
        others = (other for layer in layers for other in layer if other != name)
        hint = await asyncio.to_thread(did_you_mean, name, others)
        raise NotFoundError(
            f"No {self._kind} {quote(name)}.{hint or ' List them for their names.'}"
        )

    async def listed(
        self, caller: Caller, session_id: str, prefix: str, after: str, limit: int | None
    ) -> list[Entry]:
        layers = await self.layers(caller, session_id)
        return await asyncio.to_thread(_merge, layers, normal(prefix), after, limit)

    async def layers(self, caller: Caller, session_id: str) -> list[Entries]:
        """What each visible shelf holds. Until one changes, they are the same objects."""
        return [await shelf.entries() for shelf in await self.visible(caller, session_id)]

    async def _own(self, caller: Caller, session_id: str) -> list[StoredShelf]:
        owners = []
        for session in await self._sessions.chain(caller, session_id):
            owners.append(Owner(caller.id, session.id))
            if session.isolated:
                break
        else:
            owners.append(Owner(caller.id))
        return [self._shelves.of(self._kind, owner) for owner in owners]

    async def _owner(self, caller: Caller, session_id: str, scope: Scope) -> Owner:
        chain = await self._sessions.chain(caller, session_id)
        if scope == "operator":
            require_admin(caller, f"change the operator's {self._kind}s")
        if scope != "session":
            return Owner(caller.id if scope == "user" else None)
        if not chain:
            raise InvalidRequestError('There is no session. Open one, or use the scope "user".')
        return Owner(caller.id, chain[0].id)

    async def _refuse_if_in_folder(self, name: str, scope: Scope) -> None:
        if name not in await self.folder.entries():
            return
        if scope != "operator":
            raise reserved(self._kind, name)
        raise InvalidRequestError(
            f"The {self._kind} {quote(name)} is a file in the operator's folder. Change it there, "
            "and restart the gateway."
        )


def _merge(layers: list[Entries], prefix: str, after: str, limit: int | None) -> list[Entry]:
    merged: Entries = {}
    for layer in reversed(layers):
        merged |= layer
    names = [name for name in merged if name > after and name.startswith(prefix)]
    return [merged[name] for name in heapq.nsmallest(limit or len(names), names)]
