"""Timing work, weighing processes, and saying whether targets were met."""

import contextlib
import sys
import time

import psutil

MB = 1_000_000


def milliseconds(work, *arguments, **options):
    began = time.perf_counter()
    work(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def percentile(ordered, share):
    return ordered[min(int(len(ordered) * share), len(ordered) - 1)]


def family(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def _total(processes, measure):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def cpu_seconds(processes):
    return _total(processes, lambda process: sum(process.cpu_times()[:2]))


def memory_mb(processes):
    return _total(processes, lambda process: process.memory_full_info().pss) / MB


def conclude(checks):
    """Print each check's line and exit, with a failure if any check was not met."""
    for line, met in checks:
        print(line if met else f"{line}  (target missed)")
    sys.exit(not all(met for _, met in checks))
