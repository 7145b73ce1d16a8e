"""The host's parent. If either of the two is killed, the other cleans up.

It runs this file as a program of its own, which imports next to nothing and so stays small.
"""

import contextlib
import os
import signal
import sys

_STOPPERS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def fork_reaper(scratch: str) -> int:
    """Call it before there are threads. The calling process becomes the reaper, and never returns.

    The host goes on in a child, and gets a pipe that closes if the reaper dies.
    """
    from toolcrib_worker._sandbox import kernel

    kernel.adopt_orphans()
    lifeline, held = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPERS)  # Until the reaper can pass them on.
    if host := os.fork():
        os.set_inheritable(held, True)
        os.execv(sys.executable, [sys.executable, "-P", __file__, str(host), scratch])
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPPERS)
    os.close(held)
    return lifeline


def _reap(host: int, scratch: str) -> int:
    for stopper in _STOPPERS:
        signal.signal(stopper, lambda number, _: os.kill(host, number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPPERS)
    while (ended := os.wait())[0] != host:
        pass
    for stopper in _STOPPERS:
        signal.signal(stopper, signal.SIG_IGN)
    import shutil

    kill_descendants()
    shutil.rmtree(scratch, ignore_errors=True)
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def kill_descendants() -> None:
    """Kill and reap until none is left. Orphans come to this process, so none can hide."""
    import psutil

    while children := psutil.Process().children():
        for child in children:
            for send in (os.killpg, os.kill):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    send(child.pid, signal.SIGKILL)
        for child in children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child.pid, 0)


if __name__ == "__main__":
    sys.exit(_reap(int(sys.argv[1]), sys.argv[2]))
