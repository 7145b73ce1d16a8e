"""The worker host that `serve` runs beside the gateway, and restarts if it dies."""

import asyncio
import contextlib
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from toolcrib_server.pool.hosts import Hosts
from toolcrib_worker._settings.host import HostSettings

log = logging.getLogger(__name__)

_MAX_SOCKET_PATH = 100
"""Linux allows 107 bytes and macOS 103."""

_OWN_SECRET = re.compile("TOOLCRIB_.*(KEY|TOKEN)")
_STOP_SECONDS = 10
_STEADY_SECONDS = 5
_LONGEST_DELAY = 10.0


@contextlib.contextmanager
def private_socket() -> Iterator[Path]:
    """The path for a Unix socket in a new folder that only this user can enter."""
    roomy = len(os.fsencode(tempfile.gettempdir())) + 32 < _MAX_SOCKET_PATH
    parent = None if roomy else "/tmp"
    with tempfile.TemporaryDirectory(None, "toolcrib-", parent, True) as folder:
        yield Path(folder, "workers.sock")


async def run_local_host(settings: HostSettings, hosts: Hosts) -> None:
    """Keep a host running until cancelled. Returns if the very first one fails to start."""
    delay = 0.0
    while True:
        began = time.monotonic()
        try:
            ending = f"ended with status {await _run_once(settings)}"
        except OSError as error:
            ending = f"could not be started ({error.strerror})"
        if not hosts.local_ever_attached:
            log.error("The worker host %s", ending)
            return
        steady = time.monotonic() - began > _STEADY_SECONDS
        delay = 0.0 if steady else min(delay * 2 + 0.1, _LONGEST_DELAY)
        log.error("The worker host %s. Starting another.", ending)
        await asyncio.sleep(delay)


async def _run_once(settings: HostSettings) -> int:
    # Not asyncio's subprocess, which forks, and so runs gRPC's fork handlers. A session of its
    # own keeps Ctrl-C from reaching the workers before their calls have drained.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "toolcrib_worker._host"],
        stdin=subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if not _OWN_SECRET.fullmatch(name)},
        start_new_session=True,
    )
    assert process.stdin is not None
    ended = asyncio.get_running_loop().run_in_executor(None, process.wait)
    try:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(settings.model_dump_json().encode() + b"\n")
            process.stdin.flush()
        return await asyncio.shield(ended)
    finally:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()  # The host stops when it sees that.
        await asyncio.wait([ended], timeout=_STOP_SECONDS)
        process.kill()
        await ended
