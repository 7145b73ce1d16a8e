"""The parts of a gateway that doors use, wired together."""

import contextlib
from collections.abc import AsyncIterator

from toolcrib_server.access.host_tokens import HostTokens
from toolcrib_server.access.users import Users
from toolcrib_server.calls.asks import Asks
from toolcrib_server.calls.pipeline import Pipeline
from toolcrib_server.calls.storage import Storage
from toolcrib_server.catalog.configure import Configurer
from toolcrib_server.catalog.drafts import Drafts
from toolcrib_server.catalog.editing import Editor
from toolcrib_server.catalog.opening import Opener
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.catalog.states import States
from toolcrib_server.catalog.views import Views
from toolcrib_server.library.asks import library_methods
from toolcrib_server.library.library import Library
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.pool import Pool
from toolcrib_server.settings.model import Settings
from toolcrib_server.store.database import Store
from toolcrib_server.tasks import Tasks


class Services:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        hosts: Hosts,
        host_tokens: HostTokens,
        pool: Pool,
        chores: Tasks,
    ) -> None:
        limits = settings.limits
        self.settings = settings
        self.store = store
        self.hosts = hosts
        self.host_tokens = host_tokens
        self.pool = pool
        self._chores = chores
        self.users = Users(store)

        self.scopes = Scopes(store, hosts, chores, limits.configurations_per_scope)
        self.sessions = Sessions(store, self.scopes, limits)
        self.views = Views(hosts, self.scopes, self.sessions)
        drafts = Drafts(hosts, pool, self.scopes)
        self.configurer = Configurer(self.views, drafts, self.scopes, pool)
        self.editor = Editor(self.views, drafts, self.scopes, pool)
        self.opener = Opener(self.views, drafts, self.sessions, limits.configurations_per_scope)
        self.states = States(store, self.views, self.scopes, drafts)
        self.library = Library(store, self.sessions, settings.library)

        asks = Asks()
        asks.methods |= Storage(store).methods
        asks.methods |= library_methods(self.library)
        self.pipeline = Pipeline(self.views, pool, asks, limits)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Do the background chores, and at the end store what is still only in memory."""
        self._chores.repeat(1, self.sessions.sweep)
        self._chores.repeat(5, self.views.sweep)
        try:
            async with self.library.running():
                yield
        finally:
            await self._chores.close()
            await self.sessions.flush()
