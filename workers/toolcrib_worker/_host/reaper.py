"""The host's parent. If either of the two is killed, the other cleans up."""

import contextlib
import os
import shutil
import signal

import psutil

from toolcrib_worker._sandbox import kernel


def fork_reaper(scratch: str) -> int:
    """Call it before there are threads. The calling process becomes the reaper, and never returns.

    The host goes on in a child, and gets a pipe that closes if the reaper dies.
    """
    kernel.adopt_orphans()
    lifeline, held = os.pipe()
    if not (host := os.fork()):
        os.close(held)
        return lifeline
    for stopper in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stopper, lambda number, _: os.kill(host, number))
    while (ended := os.wait())[0] != host:
        pass
    for stopper in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stopper, signal.SIG_IGN)
    kill_descendants()
    shutil.rmtree(scratch, ignore_errors=True)
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def kill_descendants() -> None:
    """Kill and reap until none is left. Orphans come to this process, so none can hide."""
    while children := psutil.Process().children():
        for child in children:
            for send in (os.killpg, os.kill):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    send(child.pid, signal.SIGKILL)
        for child in children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child.pid, 0)
