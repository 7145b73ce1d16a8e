"""Where a new process comes from: a new interpreter, or a copy of a running one."""

import array
import asyncio
import contextlib
import os
import socket
import struct
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from toolcrib_worker._host.children import Child, Children
from toolcrib_worker._host.system_calls import serve_system_calls
from toolcrib_worker._runtime.orders import Order
from toolcrib_worker._sandbox import kernel
from toolcrib_worker._sdk.errors import PluginError

OnOutput = Callable[[str], None]

_CREDENTIALS = struct.Struct("iII")
_FORK_SECONDS = 10
_IDLE_SECONDS = 300


@dataclass(frozen=True)
class Process:
    """A process that has taken its order and confined itself."""

    child: Child
    channel: socket.socket


class Origin(Protocol):
    async def start(self, order: Order, on_output: OnOutput) -> Process:
        """Raises `PluginError` or `OSError`."""


class Interpreter:
    def __init__(self, python: str, env: Mapping[str, str], children: Children) -> None:
        self._argv = [python, "-P", "-m", "toolcrib_worker._runtime"]
        self._env = env
        self._children = children

    async def start(self, order: Order, on_output: OnOutput) -> Process:
        with _new_channel() as (channel, theirs):
            child = self._children.spawn(self._argv, self._env, on_output, theirs.fileno())
            theirs.close()
            try:
                _, listeners = await _give_order(channel, order)
            except (EOFError, ConnectionError):
                await child.exited
                raise PluginError(f"{self._argv[0]} {child.cause()} at once.") from None
            except BaseException:
                child.kill("was not waited for")
                raise
            for listener in listeners:
                serve_system_calls(listener, self._children.route)
            return Process(child, channel)


class Forker:
    """A process that is kept for copying, and is started again if it has gone."""

    def __init__(
        self, revive: Callable[[], Awaitable[Process]], children: Children, *, trusted: bool
    ) -> None:
        """One that is not `trusted` has run plugin code."""
        self.process: Process | None = None
        self._revive = revive
        self._children = children
        self._trusted = trusted
        self._reviving = asyncio.Lock()
        self._forking = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    async def start(self, order: Order, on_output: OnOutput) -> Process:
        self._forking += 1
        try:
            return await self._fork(order, on_output)
        except (EOFError, ConnectionError):  # It had died, and that was not known yet.
            try:
                return await self._fork(order, on_output)
            except EOFError:
                raise PluginError("Its process ended as soon as it was forked.") from None
        finally:
            self._forking -= 1
            if self._idle_timer:
                self.close_if_idle_for(_IDLE_SECONDS)

    def close_if_idle_for(self, seconds: float) -> None:
        """From now on it also ends some minutes after its last copy, to give its memory back."""
        if self._idle_timer:
            self._idle_timer.cancel()
        loop = asyncio.get_running_loop()
        self._idle_timer = loop.call_later(seconds, self._close_unless_forking)

    def _close_unless_forking(self) -> None:
        if not self._forking:
            self.close()

    def close(self) -> None:
        if process := self.process:
            self.process = None
            process.channel.close()
            process.child.kill("was no longer needed")

    async def _fork(self, order: Order, on_output: OnOutput) -> Process:
        async with self._reviving:
            if self.process is None or self.process.child.exited.done():
                self.close()
                self.process = await self._revive()
            original = self.process
        output, their_output = os.pipe()
        try:
            with _new_channel() as (channel, theirs), self._children.expecting():
                try:
                    socket.send_fds(original.channel, [b"+"], [theirs.fileno(), their_output])
                finally:
                    theirs.close()
                    os.close(their_output)
                async with asyncio.timeout(_FORK_SECONDS):
                    pid, listeners = await _give_order(channel, order)
                for listener in listeners:
                    if self._trusted:
                        serve_system_calls(listener, self._children.route)
                    else:
                        os.close(listener)
                return Process(self._children.adopt(pid, output, on_output), channel)
        except BaseException as error:
            os.set_blocking(output, False)
            with contextlib.suppress(BlockingIOError):
                on_output(os.read(output, 65_536).decode(errors="replace"))
            os.close(output)
            if isinstance(error, Exception) and self.process is original:
                self.close()
            raise


@contextlib.contextmanager
def _new_channel() -> Iterator[tuple[socket.socket, socket.socket]]:
    """Our end, which stays open unless the block fails, and theirs."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    if kernel.LINUX:
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    with theirs:
        try:
            yield ours, theirs
        except BaseException:
            ours.close()
            raise


async def _give_order(channel: socket.socket, order: Order) -> tuple[int, list[int]]:
    """The id of the process that answers, as the kernel vouches, and the descriptors it sent."""
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(channel, order.encode())
    readable = asyncio.Event()
    loop.add_reader(channel, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel)
    room = socket.CMSG_SPACE(_CREDENTIALS.size) + socket.CMSG_SPACE(4)
    answer, extras, _, _ = channel.recvmsg(1, room)
    if not answer:
        raise EOFError
    pid, descriptors = 0, array.array("i")
    for _, kind, data in extras:
        if kind == socket.SCM_RIGHTS:
            descriptors.frombytes(data)
        else:
            pid = _CREDENTIALS.unpack(data)[0]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return pid, list(descriptors)
