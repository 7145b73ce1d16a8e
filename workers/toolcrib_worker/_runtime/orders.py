"""What a host tells a process that it starts.

Orders travel on a private socket, because argv and the environment can be read by others.
"""

import dataclasses
import json
import socket
import struct
from dataclasses import dataclass
from typing import Any, Literal, Self

from toolcrib_worker._sandbox.landlock import Rule
from toolcrib_worker._sandbox.reach import HostList

ORDERS_FD = 3
"""Where a new process finds that socket."""

LENGTH = struct.Struct("!I")
"""Precedes each message on it."""

_MAX_NOTICE_BYTES = 100_000

OUT_OF_MEMORY = 101
"""The exit status of a worker that could not allocate."""

CAN_FORK, CANNOT_FORK = b"f", b"x"
"""Precedes a template's description of its plugin."""


@dataclass(frozen=True, kw_only=True)
class Order:
    """What a new process is to be.

    It answers with one byte once it is confined. Unless it is a base, it then waits for one byte,
    by when the host knows it.

    - `base` has the SDK imported and nothing else, and forks templates.
    - `template` imports a plugin, describes it, and forks its workers.
    - `worker` serves one toolkit.
    """

    role: Literal["base", "template", "worker"]
    plugin: str = ""
    """How toolcrib.yaml would name it, for messages: `name: notes`."""
    module: str = ""
    """An installed plugin's module."""
    path: str = ""
    """A one-file plugin."""
    scratch: str = ""
    """The process's own folder, which goes with it."""
    home: str = ""
    """A worker's folder that lasts."""
    rules: list[Rule] | None = None
    """All that it may reach. None without a sandbox."""
    supervised: bool = False
    """The host decides on its connections."""
    fully_confined: bool = False
    """The system has every part of the sandbox."""
    network: list[HostList] = dataclasses.field(default_factory=list)
    """The lists that the host holds it to."""
    declared: list[str] | None = None
    """The manifest's hosts, to which marked settings add. None if the operator has listed all."""
    address_space: int = 0
    open_files: int = 0
    toolkit: str = ""
    gateway: str = ""
    token: str = dataclasses.field(default="", repr=False)

    def encode(self) -> bytes:
        return frame(json.dumps(vars(self), default=dataclasses.asdict).encode())

    @classmethod
    def receive(cls, channel: socket.socket) -> Self:
        (size,) = LENGTH.unpack(_read(channel, LENGTH.size))
        fields = json.loads(_read(channel, size))
        return cls(**fields | {"network": [HostList(**each) for each in fields["network"]]})


class Notices:
    """What a worker and its host tell each other of the network, as lines of JSON on that socket.

    A worker sends `{"restrict": HOST_LIST}`, and `{"refused": ENTRY}` for what it did not try. The
    host sends `{"entry": ENTRY, "message": TEXT, "at": MONOTONIC_SECONDS}` for what it refused.
    """

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.ended = False
        self._rest = b""

    def send(self, **notice: Any) -> None:
        self.channel.sendall(json.dumps(notice).encode() + b"\n")

    def receive(self) -> list[Any]:
        """Those that have arrived. It does not wait. Raises `ValueError`."""
        try:
            data = self.channel.recv(_MAX_NOTICE_BYTES, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        self.ended = not data
        *lines, self._rest = (self._rest + data).split(b"\n")
        if len(self._rest) > _MAX_NOTICE_BYTES:
            raise ValueError("a notice is too long")
        return list(map(json.loads, lines))


def frame(message: bytes) -> bytes:
    return LENGTH.pack(len(message)) + message


def _read(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := channel.recv(size - len(data))):
            raise EOFError("the worker host has gone")
        data += more
    return data
