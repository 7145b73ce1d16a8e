"""The worker hosts that are attached, and the one list of toolkits that they add up to."""

import asyncio
import contextlib
import logging
import math
import random
import time
from collections.abc import Callable

from toolcrib._formats.suggest import quote
from toolcrib._protocol.models import HostInfo
from toolcrib_server.access.host_tokens import HostRights
from toolcrib_server.pool.host import Host
from toolcrib_server.pool.offers import Offer

log = logging.getLogger(__name__)

_ABSENT_SECONDS = 600
"""How long a lost host's toolkits stay listed, so that calls wait for it to come back."""

_MAX_ABSENT = 100


class Hosts:
    def __init__(self) -> None:
        self.toolkits: dict[str, Offer] = {}
        """By name, in listing order. Replaced, never changed, so views can tell it is new."""
        self.aliases: dict[str, str] = {}
        self.attached: list[Host] = []
        """Those that have registered, the latest last."""
        self.local_ever_attached = False
        self.first_attached_at = math.inf
        self.on_change: list[Callable[[], None]] = []
        self.homes_in_doubt = asyncio.Event()
        """Set when a host may hold a home whose configuration is gone."""
        self._open: set[Host] = set()
        self._absent: dict[Host, float] = {}
        self._changed = asyncio.Event()

    def toolkit(self, name_or_alias: str) -> Offer | None:
        return self.toolkits.get(self.aliases.get(name_or_alias, name_or_alias))

    def attach(self, name: str, rights: HostRights) -> Host:
        host = Host(name, rights, self._registered, self._draining, self.homes_in_doubt.set)
        self._open.add(host)
        return host

    def detach(self, host: Host) -> None:
        self._open.discard(host)
        if host not in self.attached:
            host.disconnected()
            return
        self.attached.remove(host)
        self._absent[host] = time.monotonic()
        if len(self._absent) > _MAX_ABSENT:
            del self._absent[next(iter(self._absent))]
        if not host.rights.local:
            log.info("Host %s has gone", quote(host.name))
        host.disconnected()
        self._relist()

    def expel(self, token_id: str) -> None:
        """End the streams that a revoked token opened, and unlist what they registered."""
        for host in [host for host in self._open if host.rights.token_id == token_id]:
            self.detach(host)
        self._forget(lambda host: host.rights.token_id == token_id)

    def forget_absent(self, now: float) -> None:
        self._forget(lambda host: now - self._absent[host] > _ABSENT_SECONDS)

    def describe(self) -> list[HostInfo]:
        return [
            HostInfo(
                name=host.name,
                token_name=host.rights.name,
                sandbox=host.sandbox,
                toolkits=[name for name, offer in host.offers.items() if self.serves(host, offer)],
                workers=len(host.processes),
                problems=host.problems,
            )
            for host in self.attached
        ]

    def serves(self, host: Host, offer: Offer) -> bool:
        """Whether a worker that a host started for `offer` still matches what is listed."""
        name = offer.definition.name
        current, listed = host.offers.get(name), self.toolkits.get(name)
        return (
            not host.draining
            and current is not None
            and listed is not None
            and current.revision == offer.revision
            and (listed.plugin, listed.fingerprint) == (offer.plugin, offer.fingerprint)
        )

    async def pick(
        self, toolkit: str, timeout: float, rank: Callable[[Host], tuple[int, ...]]
    ) -> Host | None:
        """The host of the lowest rank that offers a toolkit as it is listed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while toolkit in self.toolkits:
                    able = [
                        host
                        for host in self.attached
                        if toolkit in host.offers and self.serves(host, host.offers[toolkit])
                    ]
                    if able:
                        random.shuffle(able)  # Or every replica would begin with the same one.
                        return min(able, key=rank)
                    await self._changed.wait()
        return None

    async def wait_for(self, *, local: bool) -> None:
        while not any(host.rights.local == local for host in self.attached):
            await self._changed.wait()

    def _registered(self, host: Host) -> None:
        if not host.rights.local:
            log.info("Host %s offers: %s", quote(host.name), ", ".join(host.offers) or "nothing")
        self.attached = [*(other for other in self.attached if other is not host), host]
        self.local_ever_attached |= host.rights.local
        self.first_attached_at = min(self.first_attached_at, time.monotonic())
        for other in list(self._absent):
            if (other.name, other.rights) == (host.name, host.rights):
                del self._absent[other]
        self._relist()

    def _draining(self, host: Host) -> None:
        log.info("Host %s is draining", quote(host.name))
        self._relist()

    def _forget(self, unwanted: Callable[[Host], bool]) -> None:
        kept = {host: since for host, since in self._absent.items() if not unwanted(host)}
        if len(kept) < len(self._absent):
            self._absent = kept
            self._relist()

    def _relist(self) -> None:
        hosts = [*self._absent, *sorted(self.attached, key=lambda host: not host.draining)]
        rightful = _rightful(hosts)
        found: dict[str, Offer] = {}
        for offer in (offer for host in hosts for offer in host.offers.values()):
            # A later host may bring a newer version, but takes no alias from an equal one.
            listed = found.get(offer.definition.name)
            same = listed and listed.fingerprint == offer.fingerprint
            if offer in rightful and (not same or offer.definition.alias):
                found[offer.definition.name] = offer
        ordered = sorted(found.items(), key=lambda item: (item[1].order, item[0]))
        self.toolkits = dict(ordered)
        self.aliases = {o.definition.alias: name for name, o in ordered if o.definition.alias}
        self._changed.set()
        self._changed = asyncio.Event()
        for listener in self.on_change:
            listener()


def _rightful(hosts: list[Host]) -> set[Offer]:
    """The offers that take no name from another plugin. The local host's claims come first."""
    owners: dict[str, str] = {}
    rightful = set()
    for host in sorted(
        hosts, key=lambda host: (not host.rights.local, not host.connected, host.draining)
    ):
        for name, offer in host.offers.items():
            words = (name, offer.definition.alias or name)
            if taken := [word for word in words if owners.get(word, offer.plugin) != offer.plugin]:
                if host.connected:
                    host.report(f'"{taken[0]}" belongs to the plugin {quote(owners[taken[0]])}.')
            else:
                owners |= dict.fromkeys(words, offer.plugin)
                rightful.add(offer)
    return rightful
