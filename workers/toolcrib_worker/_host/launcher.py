"""Starting the processes that run one plugin's code."""

import asyncio
import contextlib
import logging
import resource
import socket
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, MIB, describe_size
from toolcrib.v1 import worker_pb2
from toolcrib_worker._host.children import Child
from toolcrib_worker._host.discovery import Candidate
from toolcrib_worker._host.grants import ANY_SOCKET
from toolcrib_worker._host.network_guard import NetworkGuard, lists_for
from toolcrib_worker._host.origins import Forker, OnOutput, Origin, Process
from toolcrib_worker._host.resources import HostResources
from toolcrib_worker._host.supervisor import Supervisor
from toolcrib_worker._runtime.orders import CAN_FORK, LENGTH, Order
from toolcrib_worker._sandbox.landlock import Rule
from toolcrib_worker._sdk.errors import PluginError
from toolcrib_worker._sdk.marks import marks_hosts

log = logging.getLogger(__name__)

_THREAD_STACK = 8 * MIB
_LINES_A_SECOND = 200
_BUILT_IN = "toolcrib_worker.toolkits."
_AT_IMPORT = worker_pb2.Reach(public=True)
"""An import has no owner."""

OnRefusal = Callable[[str, str], None]


class Started(NamedTuple):
    process: Process
    guard: NetworkGuard


class Launcher:
    def __init__(self, plugin: Candidate, resources: HostResources) -> None:
        self.plugin = plugin
        self._resources = resources
        self._folder = tempfile.mkdtemp(dir=resources.scratch)
        """Holds the scratch folders of all its processes."""
        self._template = Forker(self._revive_template, resources.children, trusted=False)
        self._forks = resources.children.adopts and plugin.settings.fork
        self._rules: list[Rule] = []
        self._granted_files: list[int] = []
        self._logged = (0, 0)
        self._marking_hosts: set[str] = set()
        """The toolkits that have a setting marked as a host."""

    async def describe(self) -> worker_pb2.Plugin:
        """Import the plugin in a process of its own and ask what it provides."""
        self._rules = self._resources.grants.for_plugin(self.plugin)
        self._template.process, description = await self._import()
        toolkits = (each.definition for each in description.toolkits)
        self._marking_hosts = {each.name for each in toolkits if marks_hosts(each.schema_json)}
        if description.error or not self._forks:
            self.close()
        return description

    async def start(
        self,
        start: worker_pb2.StartWorker,
        gateway: str,
        home: Path,
        on_output: OnOutput,
        on_refusal: OnRefusal,
    ) -> Started:
        """Start a worker. Raises `PluginError` or `OSError`."""
        extra = list(dict.fromkeys(rule for grant in start.grants for rule in self._granted(grant)))
        plugin, role = self.plugin, start.reach if start.HasField("reach") else None
        order = Order(
            role="worker",
            toolkit=start.toolkit,
            gateway=gateway,
            token=start.token,
            home=str(home),
            network=lists_for(plugin, role, marks_hosts=start.toolkit in self._marking_hosts),
            declared=plugin.network or [] if plugin.settings.network is None else None,
        )
        if self._forks and self._granted_files != self._file_identities():
            self._template.close()  # A rule holds a file, and does not follow its replacement.
        # A copy can only narrow its template's sandbox, so a worker that needs more is no copy.
        origin = (
            self._template if self._forks and not extra else self._resources.origin(self.plugin)
        )
        extra.append((str(home), "write"))
        started = await self._start(origin, order, extra, on_output, on_refusal, trusted=not role)
        started.guard.attach(started.process.channel)
        return started

    def close_if_idle_for(self, seconds: float) -> None:
        """Only for Toolcrib's own plugins: another's code may have changed by its next import."""
        if self.plugin.module.startswith(_BUILT_IN):
            self._template.close_if_idle_for(seconds)

    def close(self) -> None:
        """End the template. Workers live on."""
        self._template.close()

    def _granted(self, grant: worker_pb2.PathGrant) -> list[Rule]:
        if grant.run:
            return self._resources.grants.for_command(grant.path, self.plugin)
        if grant.sqlite:
            return self._resources.grants.for_sqlite(grant.path, write=grant.write)
        return [self._resources.grants.chosen(grant.path, "write" if grant.write else "read")]

    async def _revive_template(self) -> Process:
        process, description = await self._import()
        if description.error:
            process.channel.close()
            raise PluginError(description.error)
        return process

    async def _import(self) -> tuple[Process, worker_pb2.Plugin]:
        self._granted_files = self._file_identities()
        homes = self._resources.homes.folder_of(self.plugin.name)
        everything: list[Rule] = [(self._folder, "write"), (str(homes), "write")]
        seconds = self._resources.settings.load_timeout
        order = Order(role="template", network=lists_for(self.plugin, _AT_IMPORT))
        process, refusals = None, list[str]()

        def refused(_: str, message: str) -> None:
            refusals.append(message)
            self._log(message)

        try:
            async with asyncio.timeout(seconds):
                origin = self._resources.origin(self.plugin)
                process, _ = await self._start(origin, order, everything, self._log, refused)
                verdict, description = await _receive_description(process)
        except BaseException as error:
            if process:
                process.channel.close()
                process.child.kill("could not describe its plugin")
            if isinstance(error, TimeoutError):
                remedy = "Move slow work into a lifespan."
                raise PluginError(f"Importing it took more than {seconds:g} s. {remedy}") from None
            raise
        if description.error and refusals:
            description.error += f" ({refusals[-1]})"
        if self._forks and verdict != CAN_FORK and not description.error:
            self._forks = False
            log.info(
                "Plugin %s starts a thread or opens a file on import, so each of its workers "
                "imports it afresh. Move that into a lifespan for quicker starts.",
                self.plugin.name,
            )
        return process, description

    async def _start(
        self,
        origin: Origin,
        order: Order,
        extra: list[Rule],
        on_output: OnOutput,
        on_refusal: OnRefusal,
        *,
        trusted: bool = False,
    ) -> Started:
        plugin, settings, sandbox = self.plugin, self.plugin.settings, self._resources.sandbox
        scratch = tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True)
        rules: list[Rule] = [*self._rules, *extra, (scratch.name, "write")]
        memory = settings.memory_mib * MIB
        order = replace(
            order,
            plugin=plugin.label,
            module=plugin.module,
            path=plugin.path,
            scratch=scratch.name,
            rules=rules if sandbox.confines else None,
            supervised=sandbox.supervised,
            fully_confined=not sandbox.lack,
            # The host watches resident memory. This stops what would grow faster than it looks.
            address_space=2 * memory + _THREAD_STACK * ((settings.max_calls or 80) + 64),
            open_files=min(settings.open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]),
        )
        try:
            process = await origin.start(order, on_output)
        except BaseException:
            scratch.cleanup()
            raise
        child, loop = process.child, asyncio.get_running_loop()
        child.exited.add_done_callback(lambda _: loop.run_in_executor(None, scratch.cleanup))
        self._resources.bounds.watch(child, settings, order.scratch, order.home)
        guard = self._supervise(child, order, rules, on_refusal, trusted=trusted)
        with contextlib.suppress(OSError):  # If it has died, its exit says so.
            process.channel.send(b"!")
        return Started(process, guard)

    def _supervise(
        self, child: Child, order: Order, rules: list[Rule], on_refusal: OnRefusal, *, trusted: bool
    ) -> NetworkGuard:
        writable = [path for path, access in rules if access == "write"]
        sockets = [rule[0] for rule in rules if rule[1] == "connect" and rule != ANY_SOCKET]
        guard = NetworkGuard(
            order.network,
            label=order.plugin,
            gateway=order.gateway,
            sockets=[*writable, *sockets],
            may_name_sockets=trusted and ANY_SOCKET in rules,
            on_refusal=on_refusal,
        )
        supervisor = Supervisor(guard, writable, order.open_files)
        child.on_system_call = supervisor.take
        child.exited.add_done_callback(lambda _: supervisor.close())
        return guard

    def _file_identities(self) -> list[int]:
        inodes = []
        homes = str(self._resources.homes.folder_of(self.plugin.name))
        for path in [homes, *(path for path, _ in self._rules)]:
            if path != self.plugin.path:  # Its code is read once, and changes only by a reload.
                with contextlib.suppress(OSError):
                    inodes.append(Path(path).stat().st_ino)
        return inodes

    def _log(self, text: str) -> None:
        for value in self.plugin.settings.variables().values():
            text = text.replace(value, "[redacted]") if len(value) >= 8 else text
        second, count = self._logged
        if second != (now := int(time.monotonic())):
            count = 0
        lines = text.splitlines()[: _LINES_A_SECOND - count]
        self._logged = now, count + len(lines)
        for line in lines:
            log.info("Plugin %s: %.4000s", self.plugin.name, line)


async def _receive_description(process: Process) -> tuple[bytes, worker_pb2.Plugin]:
    try:
        (size,) = LENGTH.unpack(await _read(process.channel, LENGTH.size))
        if size > MAX_PAYLOAD_BYTES:
            limit = describe_size(MAX_PAYLOAD_BYTES)
            raise PluginError(f"Its definitions take more than {limit}. Split the plugin.")
        message = await _read(process.channel, size)
        return message[:1], worker_pb2.Plugin.FromString(message[1:])
    except (EOFError, ConnectionError, DecodeError):
        await asyncio.wait([process.child.exited], timeout=1)
        process.child.kill("closed its channel")
        await asyncio.wait([process.child.exited])
        raise PluginError(f"While it was imported, its process {process.child.cause()}.") from None


async def _read(channel: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (more := await asyncio.get_running_loop().sock_recv(channel, size - len(data))):
            raise EOFError
        data += more
    return bytes(data)
