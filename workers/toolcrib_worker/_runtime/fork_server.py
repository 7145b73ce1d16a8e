"""Making new processes as copies of this one, which has already paid for its imports."""

import gc
import os
import socket
import time
from pathlib import Path

from toolcrib_worker._sandbox import kernel


def resources() -> tuple[int, int]:
    """The numbers of threads and descriptors.

    If an import raises either, its process must not be copied: the thread would be missing from the
    copy, and the open file or connection would be shared between users.
    """
    if not kernel.LINUX:
        return 0, 0
    threads, descriptors = (len(list(Path("/proc/self", of).iterdir())) for of in ("task", "fd"))
    return threads, descriptors


def serve_forks(channel: socket.socket) -> socket.socket:
    """Fork at each request. Returns only in a copy, with the copy's own channel."""
    gc.collect()
    gc.freeze()  # A collection in a copy would write to every page that it shares.
    while True:
        request, descriptors, _, _ = socket.recv_fds(channel, 1, 2)
        if not request:
            raise SystemExit
        orders, output = descriptors
        if _fork_for_the_host():
            channel.close()
            os.setsid()
            for stream in (1, 2):
                os.dup2(output, stream)
            os.close(output)
            os.set_inheritable(orders, False)
            return socket.socket(fileno=orders)
        os.close(orders)
        os.close(output)


def _fork_for_the_host() -> bool:
    """Fork twice and drop the middle, so that the host adopts the copy and sees it exit."""
    if middle := os.fork():
        os.waitpid(middle, 0)
        return False
    middle = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == middle:  # No event marks the moment of adoption.
        time.sleep(0.0001)
    return True
