"""Taking a TCP port, or saying why not."""

import os
import socket

import grpc

from toolcrib._protocol.errors import StartupError
from toolcrib_server.doors.tls import ListenerTls
from toolcrib_server.settings.model import Address


def cannot_listen(address: Address, flag: str, cause: str) -> StartupError:
    return StartupError(
        f"Cannot listen on {address}: {cause}. "
        f"Stop what uses it, or choose another address with {flag}."
    )


def bind(address: Address, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()  # As gRPC takes `[::]`.
    try:
        return socket.create_server(address, family=family, backlog=2048, dualstack_ipv6=both)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise cannot_listen(address, flag, cause.lower()) from None


def bind_grpc(
    server: grpc.aio.Server, address: Address, flag: str, tls: ListenerTls | None
) -> Address:
    """Returns the address with the port that it got."""
    bind(address, flag).close()  # gRPC would not say why it cannot.
    try:
        if tls:
            return Address(address.host, server.add_secure_port(str(address), tls.credentials))
        return Address(address.host, server.add_insecure_port(str(address)))
    except RuntimeError:
        raise cannot_listen(address, flag, "it was taken just now") from None
