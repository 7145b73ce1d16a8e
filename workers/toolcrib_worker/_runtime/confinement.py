"""What a new process does to itself before any plugin code runs in it."""

import contextlib
import logging
import os
import resource
import tempfile
from pathlib import Path

from toolcrib_worker._runtime.orders import Order
from toolcrib_worker._sandbox import kernel, landlock, seccomp
from toolcrib_worker._sandbox.hints import PLUGIN_VARIABLE


def settle_in(order: Order, *, from_template: bool) -> int | None:
    """Returns a descriptor for the host to serve, if the sandbox made one."""
    os.chdir(home := order.home or order.scratch)
    os.environ["HOME"] = home
    os.environ["TMPDIR"] = tempfile.tempdir = order.scratch
    if kernel.LINUX:
        kernel.prctl(kernel.Option.SET_NAME, f"tc:{order.toolkit or 'template'}".encode())
    if order.role == "worker":
        kernel.adopt_orphans()  # So that whatever it starts can be traced to it.
    if not from_template:
        _log_to_output()
        _limit(order)
    if order.rules is None:
        return None
    if from_template:
        landlock.restrict(order.rules)  # All else is inherited.
        return None
    os.environ[PLUGIN_VARIABLE] = order.plugin
    kernel.drop_privileges()
    landlock.restrict(order.rules)
    if order.supervised:
        return seccomp.install_supervised(order.open_files)
    if seccomp.available():
        seccomp.install_unsupervised()
    return None


def _limit(order: Order) -> None:
    # No core file, which would hold the worker's secrets.
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: order.open_files}
    if kernel.LINUX:
        limits[resource.RLIMIT_DATA] = order.address_space
        limits |= {
            resource.RLIMIT_NICE: 0,
            resource.RLIMIT_RTPRIO: 0,
        }  # It cannot raise its priority.
        with contextlib.suppress(OSError):  # If memory runs out, the kernel should pick a worker.
            Path("/proc/self/oom_score_adj").write_text("500")
    for which, wanted in limits.items():
        _, ceiling = resource.getrlimit(which)
        value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(which, (value, value))


def _log_to_output() -> None:
    handler, layout = logging.StreamHandler(), "%(call_tag)s%(levelname)s %(message)s"
    handler.setFormatter(logging.Formatter(layout, defaults={"call_tag": ""}))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
