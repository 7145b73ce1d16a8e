"""How much of the sandbox this system can provide."""

from dataclasses import dataclass

from toolcrib._protocol.errors import StartupError
from toolcrib_worker._sandbox import kernel, landlock, seccomp


@dataclass(frozen=True)
class Support:
    name: str
    """For a table."""
    lack: str = ""
    """What is missing, and why."""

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
        return Support("none", "it needs Linux")
    if not landlock.version():
        return Support("none", "this kernel or container does not offer Landlock")
    if not seccomp.available():
        return Support("partial", "there is no seccomp filter for this machine")
    if landlock.version() < landlock.SIGNALS_SINCE:
        return Support("partial", "before Linux 6.12, a worker can signal other processes")
    return Support("landlock+seccomp")
