"""The plugins that this host offers."""

import asyncio
import logging
import os
import secrets

from toolcrib.v1 import worker_pb2
from toolcrib_worker._host.discovery import Candidate, discover
from toolcrib_worker._host.launcher import Launcher
from toolcrib_worker._host.manifest import MANIFEST_FILE
from toolcrib_worker._host.site import Site
from toolcrib_worker._sdk.errors import PluginError

log = logging.getLogger(__name__)


class Plugins:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._imports = asyncio.Semaphore(2 * (os.cpu_count() or 1))
        self.offers: list[worker_pb2.Plugin] = []
        """Every plugin that was found, with its toolkits or the reason why it has none."""
        self.launchers: dict[str, Launcher] = {}

    async def load(self) -> None:
        candidates = await discover(self._site.settings, self._site.children)
        claims = _Claims()
        for candidate in candidates:
            claims.take(candidate, candidate.namespaces)
        launchers = [Launcher(candidate, self._site) for candidate in candidates]
        offers = await asyncio.gather(*map(self._describe, launchers))
        for candidate, offer in zip(candidates, offers, strict=True):
            claims.take(candidate, _names_in(offer))
        self.offers = [_complete(o, c) for c, o in zip(candidates, offers, strict=True)]
        self.launchers = {each.plugin.name: each for each in launchers if not each.plugin.error}
        for launcher in launchers:
            if launcher.plugin.error:
                launcher.close()

    async def _describe(self, launcher: Launcher) -> worker_pb2.Plugin:
        candidate = launcher.plugin
        if candidate.error:
            return worker_pb2.Plugin()
        try:
            async with self._imports:
                offer = await launcher.describe()
        except (PluginError, OSError) as error:
            offer = worker_pb2.Plugin(error=str(error))
        candidate.error = offer.error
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
                    f"({owner.source}). Rename it, or switch one of the two off."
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
        source=candidate.source,
        order=candidate.order,
        error=candidate.error,
        toolkits=[] if candidate.error else offer.toolkits,
        revision=secrets.token_hex(8),
        max_calls=candidate.settings.max_calls,
        workers=candidate.settings.workers,
    )
