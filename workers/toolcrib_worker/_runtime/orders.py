"""What a host tells a process that it starts.

Orders travel on a private socket, because argv and the environment can be read by others.
"""

import dataclasses
import json
import socket
import struct
from dataclasses import dataclass
from typing import Literal, Self

from toolcrib_worker._sandbox.landlock import Rule

ORDERS_FD = 3
"""Where a new process finds that socket."""

LENGTH = struct.Struct("!I")
"""Precedes each message on it."""


OUT_OF_MEMORY = 101
"""The exit status of a worker that could not allocate."""

CAN_FORK, CANNOT_FORK = b"f", b"x"
"""Precedes a template's description of its plugin."""


@dataclass(frozen=True, kw_only=True)
class Order:
    """What a new process is to be. It answers with one byte once it is confined.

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
    address_space: int = 0
    open_files: int = 0
    toolkit: str = ""
    gateway: str = ""
    token: str = dataclasses.field(default="", repr=False)

    def encode(self) -> bytes:
        return frame(json.dumps(vars(self)).encode())

    @classmethod
    def receive(cls, channel: socket.socket) -> Self:
        (size,) = LENGTH.unpack(_read(channel, LENGTH.size))
        return cls(**json.loads(_read(channel, size)))


def frame(message: bytes) -> bytes:
    return LENGTH.pack(len(message)) + message


def _read(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := channel.recv(size - len(data))):
            raise EOFError("the worker host has gone")
        data += more
    return data
