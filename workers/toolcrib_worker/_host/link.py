"""One stream to one gateway, and the workers that were started on its orders."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import psutil

from toolcrib._protocol.channel import channel_options
from toolcrib._protocol.limits import MIB
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.worker import bearer, hello
from toolcrib.v1 import worker_pb2, worker_pb2_grpc
from toolcrib.v1.worker_pb2 import HostFrame
from toolcrib_worker._host.bounds import proportional_memory
from toolcrib_worker._host.children import Child
from toolcrib_worker._host.launcher import Launcher
from toolcrib_worker._host.network_guard import NetworkGuard
from toolcrib_worker._host.plugins import Plugins
from toolcrib_worker._host.resources import HostResources

log = logging.getLogger(__name__)

_MAX_OUTPUT_BACKLOG = 8 * MIB
_HOMES_IN_A_FRAME = 1000


class Replica(NamedTuple):
    address: str
    """Of this replica alone, so that a worker dials the one that ordered it."""
    name: str
    """The host that was asked for, which is what a certificate names."""


async def resolve(gateway: str) -> set[Replica]:
    """For NAME:PORT or unix:PATH. Raises `OSError`, or `UnicodeError` for what is no name."""
    if gateway.startswith(("unix:", "unix-abstract:")):
        return {Replica(gateway, "")}
    host, _, port = gateway.rpartition(":")
    name = host.strip("[]")
    found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
    hosts = {f"[{at[0]}]" if family == socket.AF_INET6 else at[0] for family, *_, at in found}
    return {Replica(f"{host}:{port}", name) for host in hosts}


class _WorkerProcess:
    """One worker, from the order to start it until its exit is reported."""

    def __init__(self) -> None:
        self.child: Child | None = None
        self.guard: NetworkGuard | None = None
        self.grace: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        """Set by the order to stop."""

    def stop(self, grace: float) -> None:
        if not self.grace.done():
            self.grace.set_result(grace)
        elif self.child and not grace:
            self.child.kill("was stopped")


class Link:
    def __init__(
        self,
        replica: Replica,
        resources: HostResources,
        plugins: Plugins,
        on_reloaded: Callable[["Link"], None],
    ) -> None:
        self._on_reloaded = on_reloaded
        self._way = resources.address_for(replica.address, replica.name)
        self._address = ""
        self._settings = resources.settings
        self._sandbox = resources.sandbox
        self._ready_file = resources.ready_file
        self._homes = resources.homes
        self._plugins = plugins
        self._outbox: Outbox[HostFrame] = Outbox()
        self._jobs: dict[str, _WorkerProcess] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._draining = False
        self._hang_up: Callable[[], object] = lambda: None
        self.attached = False
        """Whether the gateway has taken this host's token."""

    async def run(self) -> None:
        """Take orders until the stream ends. Raises `grpc.aio.AioRpcError` if it fails."""
        self._outbox.put(HostFrame(hello=hello(self._settings.name)))
        self.register()
        self._report_homes(self._homes.names())
        async with self._way as self._address:
            await self._converse()

    async def _converse(self) -> None:
        options = channel_options(self._address)
        async with grpc.aio.insecure_channel(self._address, options=options) as channel:
            stub: Any = worker_pb2_grpc.WorkerServiceStub(channel)
            stream = stub.Host(metadata=bearer(self._settings.token))
            self._own(self._write(stream))
            self._hang_up = stream.cancel
            try:
                async for message in stream:
                    for order in message.orders:
                        self._obey(order)
            except asyncio.CancelledError:  # It is also how gRPC reports our own hanging up.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
            finally:
                self._ready_file.detached(self)
                self._outbox.close()
                stream.cancel()
                for job in self._jobs.values():
                    job.stop(0)
                if self._tasks:
                    await asyncio.wait(self._tasks)

    def register(self, *, reloaded: bool = False) -> None:
        for offer in self._plugins.offers:
            self._outbox.put(HostFrame(plugin=offer), offer.ByteSize())
        self._outbox.put(
            HostFrame(
                registered=worker_pb2.Registered(sandbox=str(self._sandbox), reloaded=reloaded)
            )
        )

    def drain(self) -> None:
        """Have the gateway move its calls away. `run` returns when the last worker has gone."""
        self._draining = True
        self._outbox.put(HostFrame(draining=worker_pb2.Draining()))
        if not self._jobs:
            self._outbox.close()  # A worker that is being ordered just now has no call yet.
            self._hang_up()  # The gateway may be out of reach.

    def _report_homes(self, names: list[str]) -> None:
        for at in range(0, len(names), _HOMES_IN_A_FRAME):
            kept = worker_pb2.HomesKept(names=names[at : at + _HOMES_IN_A_FRAME])
            self._outbox.put(HostFrame(homes=kept), kept.ByteSize())

    def _own(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _write(self, stream: Any) -> None:
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):  # The reader sees it.
            async for frames in self._outbox.batches():
                await stream.write(worker_pb2.HostRequest(frames=frames))
            await stream.done_writing()

    def _obey(self, order: worker_pb2.HostOrder) -> None:
        match order.WhichOneof("order"):
            case "hello":
                self.attached = True
                self._ready_file.attached(self)
            case "start":
                job = self._jobs[order.start.worker_id] = _WorkerProcess()
                self._own(self._run_worker(job, order.start))
            case "stop" if order.stop.worker_id in self._jobs:
                self._jobs[order.stop.worker_id].stop(order.stop.grace_ms / 1000)
            case "measure":
                self._own(self._measure())
            case "reload":
                self._own(self._reload(order.reload.plugin))
            case "remove_homes":
                self._own(self._homes.remove(order.remove_homes.names))

    async def _reload(self, plugin: str) -> None:
        await self._plugins.reload([plugin] if plugin else [])
        self._on_reloaded(self)  # The other replicas' next workers get the new code too.
        self.register(reloaded=True)

    async def _run_worker(self, job: _WorkerProcess, start: worker_pb2.StartWorker) -> None:
        exited = worker_pb2.WorkerExited(worker_id=start.worker_id)
        try:
            if (launcher := self._plugins.launchers.get(start.plugin)) is None:
                raise LookupError(f'this host has no plugin "{start.plugin}"')
            with self._homes.using(start.plugin, start.home) as home:
                child = await self._launch(job, launcher, start, home)
                either: list[asyncio.Future[Any]] = [child.exited, job.grace]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not child.exited.done():
                    await asyncio.wait([child.exited], timeout=job.grace.result())
                    child.kill("was stopped")
                status = await child.exited
            if os.path.lexists(home):
                self._report_homes([start.home])
            exited.cause = child.cause()
            outside = -status in (signal.SIGKILL, signal.SIGTERM) and not child.kill_reason
            exited.killed_from_outside = outside
        except Exception as error:
            exited.cause = f"could not be started: {str(error).rstrip('.') or type(error).__name__}"
        finally:
            del self._jobs[start.worker_id]
            self._outbox.put(HostFrame(exited=exited))
            if self._draining and not self._jobs:
                self._outbox.close()

    async def _launch(
        self, job: _WorkerProcess, launcher: Launcher, start: worker_pb2.StartWorker, home: Path
    ) -> Child:
        def relay(text: str) -> None:
            if self._outbox.backlog < _MAX_OUTPUT_BACKLOG:
                output = worker_pb2.WorkerOutput(worker_id=start.worker_id, text=text)
                self._outbox.put(HostFrame(output=output), len(text))

        def refused(address: str, _: str) -> None:
            refusal = worker_pb2.ConnectionRefused(worker_id=start.worker_id, address=address)
            self._outbox.put(HostFrame(refused=refusal))

        process, job.guard = await launcher.start(start, self._address, home, relay, refused)
        child = job.child = process.child
        started = worker_pb2.WorkerStarted(
            worker_id=start.worker_id, pid=child.pid, sandbox=self._sandbox.name
        )
        self._outbox.put(HostFrame(started=started))
        return child

    async def _measure(self) -> None:
        pids = {name: job.child.pid for name, job in self._jobs.items() if job.child}
        sizes = await asyncio.to_thread(lambda: {name: _memory(pid) for name, pid in pids.items()})
        measured = worker_pb2.WorkersMeasured(memory_bytes=sizes)
        for name, job in self._jobs.items():
            if job.guard and self._sandbox.supervised:
                measured.network[name].hosts.extend(job.guard.reach)
        self._outbox.put(HostFrame(measured=measured), measured.ByteSize())


def _memory(pid: int) -> int:
    try:
        return proportional_memory(psutil.Process(pid))
    except psutil.Error:
        return 0
