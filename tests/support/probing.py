"""Short ways to watch the probe toolkit, and to reach a gateway with no client in between."""

import contextlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import psutil

from tests.support.waiting import eventually
from toolcrib._protocol.channel import channel_options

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


def worker_with(admin, pid):
    return next(worker for worker in admin.admin.workers() if worker.pid == pid)


def local_host_of(gateway):
    """The gateway's only child."""
    (host,) = psutil.Process(gateway.pid).children()
    return host


def worker_address(gateway):
    """Where remote hosts dial in."""
    return re.findall(r"^  Hosts +(\S+)$", gateway.log, re.MULTILINE)[-1]


@contextlib.contextmanager
def remote_host(gateway, token, *arguments, output=None, env=None):
    """`toolcrib worker`, as a child process."""
    command = [sys.executable, "-m", "toolcrib", "worker", f"--gateway={worker_address(gateway)}"]
    with subprocess.Popen(
        [*command, *arguments],
        env=os.environ
        | {"TOOLCRIB_DATA_DIR": str(gateway.data_dir)}
        | (env or {})
        | {"TOOLCRIB_HOST_TOKEN": token},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def raw_channel(address, *options):
    with grpc.insecure_channel(address, [*options, *channel_options(address)]) as channel:
        yield channel


def names_below(pid):
    """Of the processes that descend from one."""
    names = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            names.append(process.name())
    return names
