"""Which home a configuration has, and having hosts delete those that nothing has any longer.

Hosts report the homes that they hold, and the store decides. So a home also goes if its host was
away when its configuration, its session or its user went.
"""

import asyncio
import contextlib
from functools import partial

import sqlalchemy as sa

from toolcrib import UnavailableError
from toolcrib_server.catalog.configuration import UNSTORED, Configuration
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.offers import Offer
from toolcrib_server.pool.spec import NO_OWNER, grants_in
from toolcrib_server.store.database import Store
from toolcrib_server.store.tables import configurations, users

_SWEEP_SECONDS = 60
_PAUSE_SECONDS = 1
"""Between sweeps, since each reads every configuration's row."""

_SHARED = "turns_"


class Homes:
    def __init__(self, store: Store, hosts: Hosts) -> None:
        self._store = store
        self._hosts = hosts

    def choose(self, new: Configuration, offer: Offer, old: Configuration | None) -> str:
        """The home for a configuration that hides or replaces `old`."""
        if new.scope == "session" and not any(grants_in(offer, new.settings_json)):
            # A session may last one turn, so one user's share a worker that is warm.
            alike = f"{new.name}\n{new.toolkit}\n{new.settings_json}"
            return _SHARED + self._store.sealer.fingerprint(alike.encode())[:24]
        replaces = old and old.stored and (old.scope_id, old.toolkit) == (new.scope_id, new.toolkit)
        return old.home if old and replaces and not old.home.startswith(_SHARED) else new.home

    def sweep_soon(self, _: str = "") -> None:
        self._hosts.homes_in_doubt.set()

    async def run(self) -> None:
        due = self._hosts.homes_in_doubt
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(due.wait(), _SWEEP_SECONDS)
            due.clear()
            with contextlib.suppress(UnavailableError):  # The store has logged why.
                await self._sweep()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _sweep(self) -> None:
        held = {host: set(host.homes) for host in self._hosts.attached if host.homes}
        if held:
            gone = await self._store.read(partial(self._gone, set().union(*held.values())))
            for host, names in held.items():
                host.remove_homes(names & gone)

    def _gone(self, names: set[str], connection: sa.Connection) -> set[str]:
        row = configurations.c
        rows = connection.execute(sa.select(row.user_id, sa.func.coalesce(row.home, row.revision)))
        stored = {(user_id, home) for user_id, home in rows}
        owners = {NO_OWNER, *connection.scalars(sa.select(users.c.id))}

        def is_gone(name: str) -> bool:
            store_id, _, rest = name.partition(".")
            owner, _, home = rest.partition(".")
            if store_id != self._store.id:
                return False  # A host's disk may also serve the gateways of another store.
            # An entry of toolcrib.yaml keeps its home, or one start without the file would lose it.
            lasts = home.startswith(UNSTORED) or (owner, home) in stored or (None, home) in stored
            return not (lasts and owner in owners)

        return set(filter(is_gone, names))
