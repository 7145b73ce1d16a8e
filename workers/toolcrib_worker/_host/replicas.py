"""Finding the replicas behind a gateway's name."""

import asyncio
import socket
from typing import NamedTuple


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
