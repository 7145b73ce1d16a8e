"""How much of the sandbox this system can provide."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from toolcrib._protocol.errors import StartupError
from toolcrib_worker._sandbox import kernel, landlock, seccomp

_OPEN = "the network is open to plugins"


@dataclass(frozen=True)
class Support:
    name: str
    """For a table."""
    lack: str = ""
    """What is missing, and why."""
    supervised: bool = False
    """The host decides on a worker's connections."""

    @property
    def confines(self) -> bool:
        return self.name != "none"

    def __str__(self) -> str:
        return f"{self.name} ({self.lack})" if self.lack else self.name


def support_for(setting: str) -> Support:
    """Raises `StartupError` if the setting requires more than there is."""
    found = Support("none", "switched off") if setting == "off" else _probe()
    if setting == "required" and found.lack:
        raise StartupError(
            f"`sandbox: required` is set, and the sandbox here is {found}. Run on Linux 6.12 or "
            "later with Landlock, or set `sandbox: auto`."
        )
    return found


def _probe() -> Support:
    if not kernel.LINUX:
        return Support("none", f"it needs Linux; {_OPEN}")
    if not landlock.version():
        return Support("none", f"this kernel or container does not offer Landlock; {_OPEN}")
    if not seccomp.available():
        return Support("partial", f"there is no seccomp filter for this machine; {_OPEN}")
    if obstacle := _obstacle_to_supervision():
        return Support("partial", f"{obstacle}; {_OPEN}")
    if landlock.version() < landlock.SIGNALS_SINCE:
        lack = "before Linux 6.12, a worker can signal other processes"
        return Support("partial", lack, supervised=True)
    return Support("landlock+seccomp", supervised=True)


def _obstacle_to_supervision() -> str:
    def try_filter() -> None:
        kernel.prctl(kernel.Option.SET_NO_NEW_PRIVS, 1)
        os.close(seccomp.install_supervised(1024))

    with contextlib.suppress(OSError):
        scope = int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text())
        if scope > (1 if os.geteuid() else 2):
            return (
                f"with kernel.yama.ptrace_scope at {scope}, the host cannot read a worker's calls"
            )
    with ThreadPoolExecutor(1) as thread:  # A filter binds only the thread that installs it.
        if thread.submit(try_filter).exception():
            return "something around this process already has a seccomp listener, or forbids one"
    return ""
