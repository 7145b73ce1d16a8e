"""Starting the processes that run one plugin's code."""

import asyncio
import logging
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from toolcrib._limits import MAX_PAYLOAD_BYTES, describe_size
from toolcrib.v1 import worker_pb2
from toolcrib_worker._host.children import Child, Children
from toolcrib_worker._host.discovery import Candidate
from toolcrib_worker._host.environment import base_environment
from toolcrib_worker._runtime.orders import LENGTH, Order
from toolcrib_worker._sdk.errors import PluginError

log = logging.getLogger(__name__)


@dataclass
class Launched:
    child: Child
    sandbox: str


class Launcher:
    def __init__(self, plugin: Candidate, children: Children, scratch_root: Path) -> None:
        self.plugin = plugin
        self._children = children
        self._scratch_root = scratch_root

    async def describe(self, timeout: float) -> worker_pb2.Plugin:
        """Import the plugin in a process of its own and ask what it provides."""
        child, channel = await self._exec(self._order(), self._log_output)
        try:
            async with asyncio.timeout(timeout):
                return worker_pb2.Plugin.FromString(await _receive(channel))
        except TimeoutError:
            raise PluginError(
                f"Importing it took more than {timeout:g} s. Move slow work into a lifespan."
            ) from None
        except (EOFError, ConnectionError, DecodeError):
            await asyncio.wait([child.exited], timeout=1)
            child.kill("closed its channel")
            await child.exited
            raise PluginError(f"While it was imported, its process {child.cause()}.") from None
        finally:
            channel.close()
            child.kill("had described its plugin")

    async def start(
        self, start: worker_pb2.StartWorker, gateway: str, on_output: Callable[[str], None]
    ) -> Launched:
        """Start a worker."""
        order = self._order(toolkit=start.toolkit, gateway=gateway, token=start.token)
        child, channel = await self._exec(order, on_output)
        channel.close()
        return Launched(child, "none")

    def _order(self, **work: str) -> Order:
        scratch = tempfile.mkdtemp(dir=self._scratch_root)
        return Order(module=self.plugin.module, path=self.plugin.path, scratch=scratch, **work)

    async def _exec(
        self, order: Order, on_output: Callable[[str], None]
    ) -> tuple[Child, socket.socket]:
        argv = [sys.executable, "-P", "-m", "toolcrib_worker._runtime", self.plugin.name]
        child, channel = self._children.spawn(argv, base_environment(), on_output)
        child.exited.add_done_callback(lambda _: shutil.rmtree(order.scratch, ignore_errors=True))
        await asyncio.get_running_loop().sock_sendall(channel, order.encode())
        return child, channel

    def _log_output(self, text: str) -> None:
        for line in text.splitlines():
            log.info("Plugin %s: %s", self.plugin.name, line)


async def _receive(channel: socket.socket) -> bytes:
    (size,) = LENGTH.unpack(await _read(channel, LENGTH.size))
    if size > MAX_PAYLOAD_BYTES:
        limit = describe_size(MAX_PAYLOAD_BYTES)
        raise PluginError(f"Its definitions take more than {limit}. Split the plugin.")
    return await _read(channel, size)


async def _read(channel: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (more := await asyncio.get_running_loop().sock_recv(channel, size - len(data))):
            raise EOFError
        data += more
    return bytes(data)
