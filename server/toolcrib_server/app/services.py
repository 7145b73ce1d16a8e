"""The parts of a gateway, wired together."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable

from toolcrib._protocol.limits import MIB
from toolcrib_server.access.host_tokens import HostTokens
from toolcrib_server.access.identities import Identities
from toolcrib_server.access.revocation import RevocationWatch
from toolcrib_server.access.users import GONE_TOPIC, Users
from toolcrib_server.api.admin import AdminApi, UserApi
from toolcrib_server.api.api import Api
from toolcrib_server.api.authentication import Authenticator
from toolcrib_server.api.catalog import CatalogApi, ConfigurationApi
from toolcrib_server.api.connections import ConnectionApi
from toolcrib_server.api.library import LibraryApi
from toolcrib_server.api.oversight import OversightApi
from toolcrib_server.api.overview import Overview
from toolcrib_server.api.readiness import Readiness
from toolcrib_server.approvals.gate import Gate
from toolcrib_server.approvals.inbox import Inbox
from toolcrib_server.approvals.notifications import Notifier
from toolcrib_server.approvals.questions import Questions
from toolcrib_server.audit.history import History
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.callbacks.dispatch import Callbacks
from toolcrib_server.callbacks.library import library_methods
from toolcrib_server.callbacks.storage import Storage
from toolcrib_server.callbacks.tokens import vault_methods
from toolcrib_server.callbacks.tools import InnerCalls
from toolcrib_server.catalog.drafts import Drafts
from toolcrib_server.catalog.editing import RETIRED_TOPIC, Configurer, Editor, Retirer
from toolcrib_server.catalog.homes import Homes
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.session_setup import Opener
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.catalog.states import States
from toolcrib_server.catalog.view import Views
from toolcrib_server.journal.journals import Journals
from toolcrib_server.library.library import Library
from toolcrib_server.pipeline.pipeline import Pipeline
from toolcrib_server.pipeline.previews import Previews
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.pool import Pool
from toolcrib_server.replay.recordings import Recordings
from toolcrib_server.replay.replay import Replays
from toolcrib_server.search.semantic import Embedder
from toolcrib_server.settings.model import Settings
from toolcrib_server.sharing.budget import Budget
from toolcrib_server.sharing.shares import Shares
from toolcrib_server.store.database import Store
from toolcrib_server.store.missed import MissedDeletions
from toolcrib_server.store.tables import users
from toolcrib_server.tasks import Tasks
from toolcrib_server.vault.vault import Vault


class Services:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        hosts: Hosts,
        host_tokens: HostTokens,
        pool: Pool,
        audit: AuditLog,
        chores: Tasks,
    ) -> None:
        limits = settings.limits
        self.settings = settings
        self.store = store
        self.hosts = hosts
        self.host_tokens = host_tokens
        self.pool = pool
        self.shares = Shares(Budget(limits.buffer_mib * MIB))
        self.readiness = Readiness(settings, store, hosts)
        self.reload: Callable[[], Awaitable[list[str]]]
        """Set before any door opens."""
        self._chores = chores

        self.audit = audit
        self.history = History(store, self.audit, settings.audit_days)
        self.identities = Identities(store, settings)
        self.users = Users(store, self.identities, self.audit)
        self.watch = RevocationWatch(store.changes)
        self.recordings = Recordings(store, settings.audit_days)

        self.scopes = Scopes(store, hosts, chores, limits.configurations_per_scope)
        self.sessions = Sessions(store, self.scopes, limits)
        semantic = settings.search == "semantic"
        self._embedder = embedder = Embedder(settings.search_model) if semantic else None
        self.views = Views(
            hosts, self.scopes, self.sessions, self.recordings, settings.deferred, embedder
        )
        self._homes = Homes(store, hosts)
        drafts = Drafts(hosts, pool, self.scopes, self._homes, self.audit, settings.providers)
        retirer = Retirer(store, pool)
        self.configurer = Configurer(self.views, drafts, self.scopes, retirer)
        self.editor = Editor(self.views, drafts, self.scopes, pool, retirer, self.audit)
        self.opener = Opener(
            self.views,
            drafts,
            self.sessions,
            self.recordings,
            self.shares.loop,
            limits.configurations_per_scope,
        )
        self.states = States(store, self.views, self.scopes, drafts)
        self.library = Library(store, self.sessions, settings.library, embedder)
        self.vault = Vault(settings, store, self.views, self.audit)

        self.notifier = Notifier(store, settings.notifications, lambda: self.vault.public_url)
        self.inbox = Inbox(store, self.audit, self.notifier)
        self.questions = Questions(store, self.shares.processes)
        callbacks = Callbacks(self.shares.loop)
        callbacks.methods |= self.questions.methods
        callbacks.methods |= Storage(store).methods
        callbacks.methods |= library_methods(self.library)
        callbacks.methods |= vault_methods(self.vault, hosts)
        previews = Previews(
            pool,
            self.views,
            self.identities,
            self.inbox,
            store.sealer,
            self.shares.memory,
            callbacks,
        )
        gate = Gate(self.audit, store.sealer, limits, self.notifier, previews.run)
        replays = Replays(self.recordings)
        self._journals = journals = Journals(store, limits, chores)
        self.pipeline = Pipeline(
            self.views, pool, callbacks, self.audit, gate, replays, journals, self.shares, settings
        )
        callbacks.methods |= InnerCalls(self.pipeline, self.views, journals).methods
        store.changes.listen(GONE_TOPIC, pool.forget_owner)
        store.changes.listen(GONE_TOPIC, self.scopes.cache.forget)
        for topic in (GONE_TOPIC, RETIRED_TOPIC):
            store.changes.listen(topic, self._homes.sweep_soon)
        self._missed_users = MissedDeletions(store, GONE_TOPIC, users.c.id, pool.owners)
        self.api = Api(
            settings=settings,
            auth=Authenticator(self.identities, self.watch, self.audit),
            shares=self.shares,
            readiness=self.readiness,
            operations=[
                CatalogApi(self.views, self.configurer, self.opener, self.sessions),
                ConfigurationApi(self.views, self.editor, self.states),
                OversightApi(self.inbox, self.questions, self.history, self.recordings, previews),
                AdminApi(pool, hosts, host_tokens, self.audit, lambda: self.reload()),
                UserApi(self.users),
                LibraryApi(self.library),
                ConnectionApi(self.vault),
            ],
            pipeline=self.pipeline,
            overview=Overview(hosts, pool, self.history),
            render_metrics=self._render_metrics,
            views=self.views,
            library=self.library,
            inbox=self.inbox,
            questions=self.questions,
            vault=self.vault,
            sealer=store.sealer,
        )

    async def _render_metrics(self, accept: str) -> tuple[bytes, str]:
        # The first scrape pays for the import, and no start or call does.
        await asyncio.to_thread(importlib.import_module, "toolcrib_server.app.metrics")
        from toolcrib_server.app.metrics import Snapshot

        return await asyncio.to_thread(Snapshot(self).render, accept)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Do the background chores, and at the end store what is still only in memory."""
        self._chores.repeat(1, self.sessions.sweep)
        self._chores.repeat(1, self.store.probe)
        self._chores.repeat(5, self.views.sweep)
        self._chores.repeat(60, self.pipeline.rates.sweep)
        for keeper in (self.history, self.recordings, self.inbox, self.questions, self.notifier):
            self._chores.repeat(min(600, self.settings.audit_days * 86_400 or 600), keeper.purge)
        if self.identities.issuer:
            self._chores.repeat(60, self.identities.issuer.refresh)
        self._chores.repeat(1, self.inbox.expire)
        self._chores.repeat(1, self._journals.renew_leases)
        self._chores.repeat(600, self._journals.purge)
        self._chores.start(self.notifier.run())
        self._chores.start(self.watch.run())
        self._chores.start(self._homes.run())
        self._chores.start(self._missed_users.run())
        self._chores.start(self.host_tokens.missed.run())
        if self._embedder:
            self._embedder.start()
        auditing = asyncio.create_task(self.audit.run())
        try:
            async with self.library.running(), self.vault.running():
                yield
        finally:
            await self._chores.close()
            if self._embedder:
                await self._embedder.close()
            await self.shares.processes.close()
            await self.sessions.flush()
            self.audit.close()
            await auditing
