"""What a host tells a process that it starts.

Orders travel on a private socket, because argv and the environment can be read by others.
"""

import dataclasses
import json
import socket
import struct
from dataclasses import dataclass
from typing import Self

ORDERS_FD = 3
"""Where a new process finds that socket."""

LENGTH = struct.Struct("!I")
"""Precedes each message on it."""


@dataclass(frozen=True, kw_only=True)
class Order:
    """Load a plugin. Then serve one toolkit if one is named, or else describe the plugin."""

    module: str = ""
    """An installed plugin's module."""
    path: str = ""
    """A one-file plugin."""
    scratch: str
    """The process's own folder."""
    toolkit: str = ""
    gateway: str = ""
    token: str = dataclasses.field(default="", repr=False)

    def encode(self) -> bytes:
        return frame(json.dumps(dataclasses.asdict(self)).encode())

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
