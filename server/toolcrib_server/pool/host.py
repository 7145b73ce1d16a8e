"""The gateway's end of one worker host's stream."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from toolcrib._formats.suggest import quote
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.worker import hello
from toolcrib.v1 import worker_pb2
from toolcrib.v1.worker_pb2 import HostOrder
from toolcrib_server.access.host_tokens import HostRights
from toolcrib_server.pool.failures import ProtocolError
from toolcrib_server.pool.offers import MAX_TOOL_LIST_BYTES, DefinitionError, Offer, offers_of

log = logging.getLogger(__name__)

_MEASURE_SECONDS = 10
_MAX_PLUGINS = 1000
_MAX_PROBLEMS = 50
_MAX_HOMES = 200_000
_MAX_HOME_CHARS = 200
_HOMES_IN_AN_ORDER = 1000


class Process(Protocol):
    """What a host reports about."""

    def started(self, pid: int, sandbox: str) -> None: ...
    def wrote(self, text: str) -> None: ...
    def was_refused(self, address: str) -> None: ...
    def exited(self, cause: str, *, from_outside: bool) -> None: ...


class Host:
    def __init__(
        self,
        name: str,
        rights: HostRights,
        on_registered: Callable[["Host"], None],
        on_draining: Callable[["Host"], None],
        on_homes: Callable[[], None],
    ) -> None:
        self.name = name
        self.rights = rights
        self.outbox: Outbox[HostOrder] = Outbox()
        self.plugins: list[worker_pb2.Plugin] = []
        self.offers: dict[str, Offer] = {}
        self.processes: dict[str, Process] = {}
        self.homes: set[str] = set()
        """Those that it has reported."""
        self.sandbox = ""
        self.draining = False
        """It is about to stop, and gets no new workers."""
        self.memory: dict[str, int] = {}
        """Bytes by worker id, as last measured."""
        self.networks: dict[str, list[str]] = {}
        """What each worker may reach, as last measured."""
        self.problems: list[str] = []
        """What it registered that is not offered, and why."""
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._on_registered = on_registered
        self._on_draining = on_draining
        self._on_homes = on_homes
        self._arriving: list[worker_pb2.Plugin] = []
        self._arriving_bytes = 0
        self._measuring: asyncio.Future[None] | None = None
        self._reloads: list[asyncio.Future[None]] = []
        self.outbox.put(HostOrder(hello=hello("gateway")))

    @property
    def connected(self) -> bool:
        return not self.gone.done()

    def start(self, order: worker_pb2.StartWorker, process: Process) -> None:
        self.processes[order.worker_id] = process
        self.outbox.put(HostOrder(start=order))
        if not self.connected:
            self.disconnected()

    def stop(self, worker_id: str, grace: float) -> None:
        order = worker_pb2.StopWorker(worker_id=worker_id, grace_ms=int(grace * 1000))
        self.outbox.put(HostOrder(stop=order))

    def remove_homes(self, names: set[str]) -> None:
        self.homes -= names
        listed = list(names)
        for at in range(0, len(listed), _HOMES_IN_AN_ORDER):
            order = worker_pb2.RemoveHomes(names=listed[at : at + _HOMES_IN_AN_ORDER])
            self.outbox.put(HostOrder(remove_homes=order), order.ByteSize())

    async def measure(self) -> None:
        """Bring `memory` up to date, if the host answers. Those who ask at once share an order."""
        if self._measuring is None:
            self._measuring = asyncio.get_running_loop().create_future()
            self.outbox.put(HostOrder(measure=worker_pb2.MeasureWorkers()))
        either = [self._measuring, self.gone]
        await asyncio.wait(either, timeout=_MEASURE_SECONDS, return_when=asyncio.FIRST_COMPLETED)

    async def reload(self, plugin: str) -> None:
        """Return once the host has registered again, or has gone."""
        self._reloads.append(done := asyncio.get_running_loop().create_future())
        self.outbox.put(HostOrder(reload=worker_pb2.Reload(plugin=plugin)))
        await asyncio.wait([done, self.gone], return_when=asyncio.FIRST_COMPLETED)

    def receive(self, frame: worker_pb2.HostFrame) -> None:
        """Raises `ProtocolError`."""
        if not self.connected:
            return  # Its token was revoked, and this was on its way.
        match frame.WhichOneof("frame"):
            case "plugin":
                self._arriving.append(frame.plugin)
                self._arriving_bytes += frame.plugin.ByteSize()
                if len(self._arriving) > _MAX_PLUGINS or self._arriving_bytes > MAX_TOOL_LIST_BYTES:
                    raise ProtocolError("its list of plugins is past the size limit")
            case "registered":
                self.sandbox = frame.registered.sandbox[:500]
                self._register()
                if frame.registered.reloaded and self._reloads:
                    self._reloads.pop(0).set_result(None)
            case "draining" if not self.draining:
                self.draining = True
                self._on_draining(self)
            case "started" if process := self.processes.get(frame.started.worker_id):
                process.started(frame.started.pid, frame.started.sandbox)
            case "output" if process := self.processes.get(frame.output.worker_id):
                process.wrote(frame.output.text)
            case "refused" if process := self.processes.get(frame.refused.worker_id):
                process.was_refused(frame.refused.address)
            case "exited" if process := self.processes.pop(frame.exited.worker_id, None):
                process.exited(frame.exited.cause, from_outside=frame.exited.killed_from_outside)
            case "homes":
                names = [name for name in frame.homes.names if len(name) <= _MAX_HOME_CHARS]
                self.homes.update(names[: _MAX_HOMES - len(self.homes)])
                self._on_homes()
            case "measured" if self._measuring:
                self.memory = dict(frame.measured.memory_bytes)
                self.networks = {id: list(to.hosts) for id, to in frame.measured.network.items()}
                self._measuring.set_result(None)
                self._measuring = None

    def disconnected(self) -> None:
        if self.connected:
            self.gone.set_result(None)
        self.outbox.close()
        while self.processes:
            self.processes.popitem()[1].exited("was lost with its host", from_outside=True)

    def _register(self) -> None:
        self.plugins, self._arriving, self._arriving_bytes = self._arriving, [], 0
        self.offers, self.problems = {}, []
        for plugin in self.plugins:
            if not self.rights.allows_plugin(plugin.name):
                self.report(f"Its token does not allow the plugin {quote(plugin.name)}.")
                continue
            try:
                for offer in offers_of(plugin):
                    self._accept(offer)
            except DefinitionError as error:
                plugin.error = str(error)
            if plugin.error:
                self.report(f"Plugin {plugin.name} ({plugin.origin}) is off: {plugin.error}")
            elif plugin.reload_error:
                self.report(f"Plugin {plugin.name} keeps its old code: {plugin.reload_error}")
        self._on_registered(self)

    def _accept(self, offer: Offer) -> None:
        name, alias = offer.definition.name, offer.definition.alias
        if not self.rights.allows_toolkit(name):
            self.report(f'Its token does not allow the toolkit "{name}".')
            return
        # Whoever holds a name is sent the settings that callers give for it.
        if alias and not self.rights.allows_toolkit(alias):
            self.report(f'Its token does not allow "{alias}", so "{name}" goes without that alias.')
            offer = replace(offer, definition=replace(offer.definition, alias=""))
        self.offers[name] = offer

    def report(self, problem: str) -> None:
        problem = problem[:2000]
        if problem not in self.problems and len(self.problems) < _MAX_PROBLEMS:
            self.problems.append(problem)
            log.warning("Host %s: %s", quote(self.name), problem)
