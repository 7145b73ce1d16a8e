"""What must happen before a host has threads, whoever starts it."""

import asyncio
import contextlib
import logging
import os
import resource
import select
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from toolcrib._process.logs import start_logging
from toolcrib_worker._host.ready_file import ReadyFile
from toolcrib_worker._host.reaper import fork_reaper
from toolcrib_worker._sandbox.support import support_for
from toolcrib_worker._settings.host import HostSettings

log = logging.getLogger(__name__)


def run_host(settings: HostSettings, lifelines: Sequence[int] = ()) -> None:
    """Raises `StartupError`."""
    start_logging(settings.log_format)
    ReadyFile(settings.ready_file).clear()
    sandbox = support_for(settings.sandbox)
    if sandbox.lack:
        log.warning("The sandbox is %s. Run only plugins that you trust.", sandbox)
    with contextlib.suppress(ValueError, OSError):  # Each worker takes a descriptor or two.
        resource.setrlimit(
            resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2
        )
    scratch = tempfile.mkdtemp(prefix="toolcrib-")
    reaper = fork_reaper(scratch)

    from toolcrib_worker._host.host import serve_host  # Loads gRPC, which the reaper never needs.

    parent = os.getppid()
    try:
        asyncio.run(serve_host(settings, sandbox, Path(scratch).resolve(), [*lifelines, reaper]))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if settings.owned_folder and os.getppid() == parent and _closed(lifelines):
            shutil.rmtree(settings.owned_folder, ignore_errors=True)


def _closed(lifelines: Sequence[int]) -> bool:
    return bool(select.select(lifelines, [], [], 0)[0])
