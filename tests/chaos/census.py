"""Looking at the processes that this run started, and at no others."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import psutil

from toolcrib._protocol.limits import MIB

_LARGEST_REGION = 512 * MIB


class Census(NamedTuple):
    processes: int
    descriptors: int
    memory_mib: float
    """The gateway's resident memory."""


def family():
    return [p for p in psutil.Process().children(recursive=True) if _alive(p)]


def _alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def take(gateway_pid):
    processes, descriptors = family(), 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            descriptors += process.num_fds()
    return Census(len(processes), descriptors, psutil.Process(gateway_pid).memory_info().rss / MIB)


def secrets_in_memory(process, secrets):
    """Which of them a process holds, its argv and environment included. None if it is closed."""
    found = set()
    try:
        regions = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
        with Path(f"/proc/{process.pid}/mem").open("rb", buffering=0) as memory:
            for span, mode, *_ in map(str.split, regions):
                start, end = (int(address, 16) for address in span.split("-"))
                if mode.startswith("rw") and end - start < _LARGEST_REGION:
                    with contextlib.suppress(OSError):  # Unmapped since.
                        memory.seek(start)
                        content = memory.read(end - start)
                        found |= {secret for secret in secrets if secret.encode() in content}
    except OSError:
        return None
    return found
