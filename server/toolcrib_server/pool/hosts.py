"""The worker hosts that are attached, and the one list of toolkits that they add up to."""

import asyncio
import contextlib
from collections.abc import Callable

from toolcrib_server.pool.host import Host
from toolcrib_server.pool.offers import Offer


class Hosts:
    def __init__(self) -> None:
        self.toolkits: dict[str, Offer] = {}
        """By name, in listing order. Replaced, never changed, so views can tell it is new."""
        self.aliases: dict[str, str] = {}
        self.attached: list[Host] = []
        """Those that have registered, the latest last."""
        self.ever_attached = False
        self.on_change: list[Callable[[], None]] = []
        self._changed = asyncio.Event()

    def toolkit(self, name_or_alias: str) -> Offer | None:
        return self.toolkits.get(self.aliases.get(name_or_alias, name_or_alias))

    def attach(self, name: str) -> Host:
        return Host(name, self._registered)

    def detach(self, host: Host) -> None:
        if host in self.attached:
            self.attached.remove(host)
        host.disconnected()
        # What only this host offered stays listed, so that calls wait for it to come back.
        self._relist(keep=self.toolkits)

    def serves(self, host: Host, offer: Offer) -> bool:
        """Whether a worker that a host started for `offer` still matches what is listed."""
        name = offer.definition.name
        current, listed = host.offers.get(name), self.toolkits.get(name)
        return (
            current is not None
            and listed is not None
            and current.revision == offer.revision
            and (listed.plugin, listed.fingerprint) == (offer.plugin, offer.fingerprint)
        )

    async def pick(self, toolkit: str, timeout: float) -> Host | None:
        """The least busy host that offers a toolkit as it is listed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while toolkit in self.toolkits:
                    able = [
                        host
                        for host in self.attached
                        if toolkit in host.offers and self.serves(host, host.offers[toolkit])
                    ]
                    if able:
                        return min(able, key=lambda host: len(host.processes))
                    await self._changed.wait()
        return None

    async def wait_for_one(self) -> None:
        while not self.attached:
            await self._changed.wait()

    def _registered(self, host: Host) -> None:
        self.attached = [*(other for other in self.attached if other is not host), host]
        self.ever_attached = True
        self._relist(keep={})

    def _relist(self, keep: dict[str, Offer]) -> None:
        owners: dict[str, str] = {}
        found: dict[str, Offer] = {}
        for host in self.attached:
            for name, offer in host.offers.items():
                # A later host may bring a newer version, but cannot take another plugin's names.
                words = (name, offer.definition.alias or name)
                if all(owners.setdefault(word, offer.plugin) == offer.plugin for word in words):
                    found[name] = offer
        ordered = sorted((keep | found).items(), key=lambda item: (item[1].order, item[0]))
        self.toolkits = dict(ordered)
        self.aliases = {o.definition.alias: name for name, o in ordered if o.definition.alias}
        self._changed.set()
        self._changed = asyncio.Event()
        for listener in self.on_change:
            listener()
