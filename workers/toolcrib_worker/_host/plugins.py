"""The plugins that this host offers."""

import asyncio
import logging
import os
import secrets
from collections.abc import Collection

from toolcrib.v1 import worker_pb2
from toolcrib_worker._host.discovery import Candidate, discover, trace
from toolcrib_worker._host.launcher import Launcher
from toolcrib_worker._host.manifest import MANIFEST_FILE
from toolcrib_worker._host.resources import HostResources
from toolcrib_worker._sdk.errors import PluginError

log = logging.getLogger(__name__)

_UNUSED_SECONDS = 2
"""A template is kept so long for the operator's configurations, which start at once."""


class Plugins:
    def __init__(self, resources: HostResources) -> None:
        self._resources = resources
        self._imports = asyncio.Semaphore(2 * (os.cpu_count() or 1))
        self._loading = asyncio.Lock()
        self.candidates: list[Candidate] = []
        self.offers: list[worker_pb2.Plugin] = []
        """Every plugin that was found, with its toolkits or the reason why it has none."""
        self.launchers: dict[str, Launcher] = {}

    async def load(self, only: Collection[str] = ()) -> None:
        """Load every plugin, or these. One that served before and fails now keeps its old code."""
        async with self._loading:
            if not only:
                self._resources.forget_bases()
            serving = [each for each in self.candidates if not each.error]
            candidates = await discover(self._resources.settings, self._resources.children, serving)
            claims = _Claims()
            for candidate in candidates:
                claims.take(candidate, candidate.namespaces)
            loaded = await asyncio.gather(*(self._load_one(each, only) for each in candidates))
            offers, launchers = [], {}
            for candidate, (launcher, offer) in zip(candidates, loaded, strict=True):
                claims.take(candidate, _names_in(offer))
                offers.append(_complete(offer, candidate))
                if launcher and not candidate.error:
                    launchers[candidate.name] = launcher
                trace(candidate, candidate.error or f"offers {', '.join(_names_in(offer))}")
            made = (launcher for launcher, _ in loaded if launcher)
            for launcher in {*self.launchers.values(), *made} - {*launchers.values()}:
                launcher.close()
            self.candidates, self.offers, self.launchers = candidates, offers, launchers
            for launcher in launchers.values():
                launcher.close_if_idle_for(_UNUSED_SECONDS)
            self._resources.close_bases_if_idle_for(_UNUSED_SECONDS)

    async def reload(self, only: Collection[str]) -> None:
        """As `load`, but if the search for plugins fails, they keep their old code and say why."""
        try:
            await self.load(only)
        except (PluginError, OSError) as error:
            log.error("Plugins could not be loaded again: %s", error)
            for offer in self.offers:
                if not only or offer.name in only:
                    offer.reload_error = str(error)

    async def _load_one(
        self, candidate: Candidate, only: Collection[str]
    ) -> tuple[Launcher | None, worker_pb2.Plugin]:
        identity = candidate.name, candidate.origin
        before = next((o for o in self.offers if (o.name, o.origin) == identity), None)
        serving = self.launchers.get(candidate.name) if before and not before.error else None
        if before and only and candidate.name not in only:
            candidate.error = candidate.error or before.error
            return serving, before
        if candidate.error:
            return None, worker_pb2.Plugin()
        if candidate.stale and before:
            before.reload_error = candidate.stale
            return serving, before
        launcher = Launcher(candidate, self._resources)
        offer = await self._describe(launcher)
        if candidate.error and serving and before:
            launcher.close()
            before.reload_error, candidate.error = candidate.error, ""
            return serving, before
        return launcher, offer

    async def _describe(self, launcher: Launcher) -> worker_pb2.Plugin:
        candidate = launcher.plugin
        try:
            async with self._imports:
                trace(candidate, f"importing {candidate.module or candidate.path}")
                described = await launcher.describe()
        except (PluginError, OSError) as error:
            described = worker_pb2.Plugin(error=str(error))
        candidate.error = described.error
        offer = worker_pb2.Plugin(toolkits=described.toolkits, revision=secrets.token_hex(8))
        # Checked here, since the process that described the plugin ran the plugin's code.
        outside = [name for name in _names_in(offer) if name not in candidate.namespaces]
        if outside and not candidate.path:
            candidate.error = (
                f'Its tools under "{outside[0]}" are outside its namespaces. Add the name to '
                f"`namespaces` in {MANIFEST_FILE}, or rename the toolkit."
            )
        return offer


class _Claims:
    """Gives each plugin name and each namespace to the first that asks."""

    def __init__(self) -> None:
        self._owners: dict[tuple[str, str], Candidate] = {}

    def take(self, candidate: Candidate, namespaces: list[str]) -> None:
        if candidate.error:
            return
        wanted = [*(("namespace", name) for name in namespaces), ("plugin name", candidate.name)]
        for kind, name in wanted:
            owner = self._owners.get((kind, name), candidate)
            if owner is not candidate:
                candidate.error = (
                    f'The {kind} "{name}" is already claimed by the plugin "{owner.name}" '
                    f"({owner.origin}). Rename it, or switch one of the two off."
                )
                return
        self._owners.update(dict.fromkeys(wanted, candidate))


def _names_in(offer: worker_pb2.Plugin) -> list[str]:
    definitions = [toolkit.definition for toolkit in offer.toolkits]
    return [name for each in definitions for name in (each.name, each.alias) if name]


def _complete(offer: worker_pb2.Plugin, candidate: Candidate) -> worker_pb2.Plugin:
    return worker_pb2.Plugin(
        name=candidate.name,
        version=candidate.version,
        origin=candidate.origin,
        order=candidate.order,
        error=candidate.error,
        toolkits=[] if candidate.error else offer.toolkits,
        revision=offer.revision,
        reload_error=offer.reload_error,
        max_calls=candidate.settings.max_calls or 0,
        workers=candidate.settings.workers,
    )
