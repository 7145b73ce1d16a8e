"""The gateway's end of one worker host's stream."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import Protocol

from toolcrib._outbox import Outbox
from toolcrib._protocol import hello
from toolcrib.v1 import worker_pb2
from toolcrib.v1.worker_pb2 import HostOrder
from toolcrib_server.pool.offers import DefinitionError, Offer, offers_of

log = logging.getLogger(__name__)

_MEASURE_SECONDS = 10


class Process(Protocol):
    """What a host reports about."""

    def started(self, pid: int, sandbox: str) -> None: ...
    def wrote(self, text: str) -> None: ...
    def exited(self, cause: str, *, from_outside: bool) -> None: ...


class Host:
    def __init__(self, name: str, on_registered: Callable[["Host"], None]) -> None:
        self.name = name
        self.outbox: Outbox[HostOrder] = Outbox()
        self.plugins: list[worker_pb2.Plugin] = []
        self.offers: dict[str, Offer] = {}
        self.processes: dict[str, Process] = {}
        self.sandbox = ""
        self.connected = True
        self._on_registered = on_registered
        self._arriving: list[worker_pb2.Plugin] = []
        self._measuring: deque[asyncio.Future[dict[str, int]]] = deque()
        self.outbox.put(HostOrder(hello=hello("gateway")))

    def start(self, order: worker_pb2.StartWorker, process: Process) -> None:
        self.processes[order.worker_id] = process
        self.outbox.put(HostOrder(start=order))
        if not self.connected:
            self.disconnected()

    def stop(self, worker_id: str, grace: float) -> None:
        order = worker_pb2.StopWorker(worker_id=worker_id, grace_ms=int(grace * 1000))
        self.outbox.put(HostOrder(stop=order))

    async def measure(self) -> dict[str, int]:
        """Memory use by worker id; nothing if the host does not answer."""
        answer = asyncio.get_running_loop().create_future()
        self._measuring.append(answer)
        self.outbox.put(HostOrder(measure=worker_pb2.MeasureWorkers()))
        await asyncio.wait([answer], timeout=_MEASURE_SECONDS)
        return answer.result() if answer.done() else {}

    def receive(self, frame: worker_pb2.HostFrame) -> None:
        match frame.WhichOneof("frame"):
            case "plugin":
                self._arriving.append(frame.plugin)
            case "registered":
                self.sandbox = frame.registered.sandbox
                self._register()
            case "started" if process := self.processes.get(frame.started.worker_id):
                process.started(frame.started.pid, frame.started.sandbox)
            case "output" if process := self.processes.get(frame.output.worker_id):
                process.wrote(frame.output.text)
            case "exited" if process := self.processes.pop(frame.exited.worker_id, None):
                process.exited(frame.exited.cause, from_outside=frame.exited.killed_from_outside)
            case "measured" if self._measuring:
                self._measuring.popleft().set_result(dict(frame.measured.memory_bytes))

    def disconnected(self) -> None:
        self.connected = False
        self.outbox.close()
        while self._measuring:
            self._measuring.popleft().set_result({})
        while self.processes:
            self.processes.popitem()[1].exited("was lost with its host", from_outside=True)

    def _register(self) -> None:
        self.plugins, self._arriving = self._arriving, []
        self.offers = {}
        for plugin in self.plugins:
            try:
                self.offers |= {offer.definition.name: offer for offer in offers_of(plugin)}
            except DefinitionError as error:
                plugin.error = str(error)
            if plugin.error:
                log.warning("Plugin %s (%s) is off: %s", plugin.name, plugin.source, plugin.error)
        self._on_registered(self)
