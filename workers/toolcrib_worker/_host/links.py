"""A link to every replica that the gateways' names resolve to, for as long as they do."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence

import grpc

from toolcrib._process.tls import remedy_for
from toolcrib_worker._host.link import Link, Replica, resolve

log = logging.getLogger(__name__)

_RESOLVE_SECONDS = 1.0
_RECONNECT_SECONDS = 0.5


class Links:
    def __init__(
        self,
        gateways: Sequence[str],
        new_link: Callable[[Replica], Link],
        on_refused: Callable[[], None],
    ) -> None:
        self.refusal = ""
        """Set once every replica refuses the token, to what the last of them said."""
        self._new_link = new_link
        self._on_refused = on_refused
        self._refusing: set[str] = set()
        self._resolved: dict[str, set[Replica]] = {gateway: set() for gateway in gateways}
        self._followed: set[str] = set()
        self._open: set[Link] = set()
        self._draining = False
        self._drained = asyncio.Event()

    async def run(self) -> None:
        """Until it is cancelled, which ends the links and their workers."""
        async with asyncio.TaskGroup() as tasks:
            for gateway in self._resolved:
                tasks.create_task(self._follow(gateway, tasks))

    def register(self, but: Link | None = None) -> None:
        for link in self._open - {but}:
            link.register()

    async def drain(self) -> None:
        """Return once every replica has moved its calls elsewhere, and the workers have gone."""
        self._draining = True
        for link in self._open:
            link.drain()
        if self._open:
            await self._drained.wait()

    async def _follow(self, gateway: str, tasks: asyncio.TaskGroup) -> None:
        failing = False
        while not self._draining:
            try:
                self._resolved[gateway] = await resolve(gateway)
                failing = False
            except (OSError, UnicodeError) as error:  # What it last resolved to is kept.
                if not failing:
                    log.warning("Cannot resolve %s: %s. Trying on.", gateway, error)
                failing = True
            for replica in self._resolved[gateway]:
                if replica.address not in self._followed:
                    self._followed.add(replica.address)
                    tasks.create_task(self._stay_linked(replica))
            await asyncio.sleep(_RESOLVE_SECONDS)

    async def _stay_linked(self, replica: Replica) -> None:
        # A replica that has left its name may still be draining, so its link is never cut.
        last_failure = None
        while not self._draining and any(replica in found for found in self._resolved.values()):
            self._open.add(link := self._new_link(replica))
            refusal = ""
            try:
                await link.run()
                last_failure = None
            except grpc.aio.AioRpcError as error:
                if (failure := error.details()) != last_failure and not self._draining:
                    _report(replica.address, failure or "")
                last_failure = failure
                if error.code() is grpc.StatusCode.UNAUTHENTICATED:
                    refusal = failure or "No reason was given."
            finally:
                self._open.remove(link)
                if self._draining and not self._open:
                    self._drained.set()
            self._note_outcome(replica, refusal)
            await asyncio.sleep(_RECONNECT_SECONDS)
        self._refusing.discard(replica.address)
        self._followed.remove(replica.address)

    def _note_outcome(self, replica: Replica, refusal: str) -> None:
        """While a shared token is being replaced, some replicas take it and others do not."""
        if not refusal:
            self._refusing.discard(replica.address)
            return
        self._refusing.add(replica.address)
        by_all = all(map(self._all_refuse, self._resolved.values()))
        if by_all and not (self._draining or any(link.attached for link in self._open)):
            self.refusal = refusal
            self._on_refused()

    def _all_refuse(self, replicas: Iterable[Replica]) -> bool:
        """In one address family, since a gateway may listen on only one of its name's two."""
        families: dict[bool, set[str]] = {}
        for replica in replicas:
            families.setdefault(replica.address.startswith("["), set()).add(replica.address)
        return any(addresses <= self._refusing for addresses in families.values())


def _report(address: str, failure: str) -> None:
    # A tunnel's socket shows in the failure, and the tunnel has told why.
    unreached = "failed to connect" in failure and "unix:" not in failure
    remedy = remedy_for(failure, address) if unreached else ""
    log.warning("No stream to the gateway at %s: %s", address, f"{failure} {remedy}".strip())
