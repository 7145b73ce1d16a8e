"""The entry of every process that a worker host starts. A forked one goes round the loop again."""

import os
import socket
import sys
import traceback

from toolcrib_worker._runtime import fork_server, loader, worker
from toolcrib_worker._runtime.confinement import settle_in
from toolcrib_worker._runtime.orders import (
    CAN_FORK,
    CANNOT_FORK,
    ORDERS_FD,
    OUT_OF_MEMORY,
    Order,
    frame,
)
from toolcrib_worker._sdk.toolkit import Toolkit


def main() -> None:
    os.setsid()
    os.set_inheritable(ORDERS_FD, False)
    channel = socket.socket(fileno=ORDERS_FD)
    toolkits: dict[str, Toolkit] = {}
    while True:
        order = Order.receive(channel)
        listener = None if order.role == "base" else settle_in(order, from_template=bool(toolkits))
        socket.send_fds(channel, [b"!"], [] if listener is None else [listener])
        if listener is not None:
            os.close(listener)  # Whoever holds it decides on the calls that it reports.
        if order.role != "base" and not channel.recv(1):
            return None
        if order.role == "worker":
            return worker.run((toolkits or loader.load(order))[order.toolkit], order, channel)
        if order.role == "template" and not (toolkits := _describe(order, channel)):
            return None
        channel = fork_server.serve_forks(channel)


def _describe(order: Order, channel: socket.socket) -> dict[str, Toolkit]:
    """Import the plugin and tell the host of it. Returns its toolkits, if they can be forked."""
    before = fork_server.resources()
    try:
        toolkits = loader.load(order)
        description = loader.describe(toolkits)
    except BaseException as error:
        traceback.print_exc()
        toolkits, description = {}, loader.describe_failure(error, order)
    if fork_server.resources() != before:
        toolkits = {}
    verdict = CAN_FORK if toolkits else CANNOT_FORK
    channel.sendall(frame(verdict + description.SerializeToString()))
    return toolkits


if __name__ == "__main__":
    status = 0
    try:
        main()
    except (SystemExit, EOFError):
        pass
    except BaseException as error:
        traceback.print_exc()
        status = OUT_OF_MEMORY if isinstance(error, MemoryError) else 1
    sys.stdout.flush()
    os._exit(status)  # A plugin's threads must not keep the process alive.
