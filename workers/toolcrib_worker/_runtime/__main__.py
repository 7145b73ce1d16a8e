"""The entry of every process that a worker host starts."""

import logging
import os
import socket
import sys
import tempfile
import traceback

from toolcrib_worker._runtime import loading, worker
from toolcrib_worker._runtime.orders import ORDERS_FD, Order, frame


def main() -> None:
    os.set_inheritable(ORDERS_FD, False)
    channel = socket.socket(fileno=ORDERS_FD)
    order = Order.receive(channel)
    _settle_in(order)
    if order.toolkit:
        channel.close()
        worker.run(loading.load(order)[order.toolkit], order)
        return
    try:
        description = loading.describe(loading.load(order))
    except BaseException as error:
        traceback.print_exc()
        description = loading.describe_failure(error)
    channel.sendall(frame(description.SerializeToString()))


def _settle_in(order: Order) -> None:
    os.chdir(order.scratch)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = order.scratch
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")


if __name__ == "__main__":
    status = 0
    try:
        main()
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    os._exit(status)  # A plugin's threads must not keep the process alive.
