"""Keeping tokens live.

A provider that rotates refresh tokens ends the grant if one is used twice. So within a gateway all
callers share one task, and among gateways a lease on the row says whose task may ask.
"""

import asyncio
import contextlib
import logging
import time
from dataclasses import replace
from functools import partial

from toolcrib import UnavailableError
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.database import Store
from toolcrib_server.store.waiting import Waiting
from toolcrib_server.tasks import Tasks
from toolcrib_server.vault.grants import TOPIC, Grant, Grants, Key, Stored
from toolcrib_server.vault.provider import REQUEST_SECONDS, Provider, ProviderError

log = logging.getLogger(__name__)

_LEASE_SECONDS = 3 * REQUEST_SECONDS
_SAVE_AGAIN_SECONDS = 0.5

Outcome = Grant | ProviderError | UnavailableError | None
"""None if the user has disconnected."""


class Refresher:
    def __init__(self, store: Store, grants: Grants, audit: AuditLog, tasks: Tasks) -> None:
        self._store = store
        self._grants = grants
        self._audit = audit
        self._tasks = tasks
        self._waiting = Waiting(store.changes, TOPIC)
        self._running: dict[tuple[Key, str], asyncio.Task[Outcome]] = {}

    async def after(self, caller: Caller, provider: Provider, stale: Stored) -> Outcome:
        """The grant that follows `stale`, whoever fetches it."""
        which = Key(caller.id, provider.name), stale.revision
        if (task := self._running.get(which)) is None:
            task = self._running[which] = self._tasks.start(self._run(caller, provider, stale))
            task.add_done_callback(lambda _: self._running.pop(which))
        # If the call is cancelled, the provider's answer must still be stored.
        return await asyncio.shield(task)

    async def _run(self, caller: Caller, provider: Provider, stale: Stored) -> Outcome:
        key = Key(caller.id, provider.name)

        async def look() -> tuple[Outcome] | None:
            now = await self._store.read(partial(self._grants.get, key=key))
            if now is None or now.revision != stale.revision:
                return (now.grant if now else None,)
            if now.lease_until > time.time():
                return None
            until = time.time() + _LEASE_SECONDS
            if await self._store.write(lambda t: self._grants.lease(t, key, now.revision, until)):
                return (await self._refresh(caller, provider, now._replace(lease_until=until)),)
            return None

        try:
            return (await self._waiting.until(str(key), look))[0]
        except UnavailableError as error:
            return error

    async def _refresh(self, caller: Caller, provider: Provider, held: Stored) -> Outcome:
        key = Key(caller.id, provider.name)
        try:
            grant = await provider.refresh(held.grant)
        except ProviderError as error:
            log.warning("Refreshing %s's token at %s failed: %s", caller.name, key.provider, error)
            if not error.final:
                await self._store.write(
                    lambda t: self._grants.release(t, key, held.revision, held.lease_until)
                )
                return error
            grant = replace(held.grant, token="", refresh_token="")
            detail = f"the provider ended the grant: {error}"
            self._audit.note(caller, "connection", key.provider, detail=detail)
        if await self._save(key, held, grant):
            return grant
        if newer := await self._store.read(partial(self._grants.get, key=key)):
            return newer.grant
        if grant.token:  # The disconnect revoked the tokens from before, and never saw these.
            with contextlib.suppress(ProviderError):
                await provider.revoke(grant)
        return None

    async def _save(self, key: Key, held: Stored, grant: Grant) -> bool:
        """The old refresh token may be spent, so this outlasts a short failure of the store."""
        while True:
            try:
                return await self._store.write(
                    lambda transaction: self._grants.replace(transaction, key, held.revision, grant)
                )
            except UnavailableError:
                if time.time() > held.lease_until:
                    raise
            await asyncio.sleep(_SAVE_AGAIN_SECONDS)
