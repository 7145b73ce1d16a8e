"""Short ways to watch the probe toolkit, and to reach a gateway with no client in between."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import psutil

from tests.support.waiting import eventually
from toolcrib._channel import channel_options

PROBE = Path(__file__).parents[1] / "plugins" / "probe.py"


def data(crib, tool, arguments=None, **options):
    return crib.tools.call(tool, arguments, **options).raise_for_error().data


def count(crib, what):
    return data(crib, "probe.counts").get(what, 0)


def wait_for(crib, what, times=1):
    eventually(lambda: count(crib, what) >= times)


def in_background(function, *arguments, **options):
    """Start a blocking call, and return its future."""
    threads = ThreadPoolExecutor(1)
    future = threads.submit(function, *arguments, **options)
    threads.shutdown(wait=False)
    return future


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def raw_channel(address, *options):
    with grpc.insecure_channel(address, [*options, *channel_options(address)]) as channel:
        yield channel
