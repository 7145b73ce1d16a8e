"""What all of a host's plugins share."""

import logging
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path

from toolcrib_worker._host.bounds import Bounds
from toolcrib_worker._host.children import Children
from toolcrib_worker._host.discovery import Candidate
from toolcrib_worker._host.environment import base_environment
from toolcrib_worker._host.grants import Grants
from toolcrib_worker._host.homes import Homes
from toolcrib_worker._host.origins import Forker, Interpreter, Origin
from toolcrib_worker._host.ready_file import ReadyFile
from toolcrib_worker._host.tunnels import Tunnels
from toolcrib_worker._runtime.orders import Order
from toolcrib_worker._sandbox.support import Support
from toolcrib_worker._settings.host import HostSettings

log = logging.getLogger(__name__)


class HostResources:
    def __init__(self, settings: HostSettings, sandbox: Support, scratch: Path) -> None:
        self.settings = settings
        self.sandbox = sandbox
        self.scratch = scratch
        self.homes = Homes(settings.homes)
        self.children = Children()
        self.bounds = Bounds(self.children, [str(scratch), settings.homes])
        self.ready_file = ReadyFile(settings.ready_file)
        first = settings.gateways[0]
        gateway_socket = first.removeprefix("unix:") if first.startswith("unix:") else ""
        self._tunnels = None
        if settings.tls:
            self._tunnels = Tunnels(settings.tls, scratch / "tls")
            gateway_socket = str(self._tunnels.folder)
        self.grants = Grants([*settings.private, settings.homes, str(scratch)], gateway_socket)
        self._bases: dict[str, Forker] = {}

    def address_for(self, address: str, name: str) -> AbstractAsyncContextManager[str]:
        """What this host and its workers dial to reach the gateway `name` at one address."""
        return self._tunnels.to(address, name) if self._tunnels else nullcontext(address)

    def origin(self, plugin: Candidate) -> Origin:
        """Where to get a process that has imported no plugin yet."""
        python, variables = plugin.environment.python, plugin.settings.variables()
        interpreter = Interpreter(python, base_environment(python) | variables, self.children)
        # Some variables, such as LD_LIBRARY_PATH, count only as a program starts.
        if variables or not (plugin.settings.fork and self.children.adopts):
            return interpreter
        if python not in self._bases:
            revive = partial(interpreter.start, Order(role="base"), _log_output)
            self._bases[python] = Forker(revive, self.children, trusted=True)
        return self._bases[python]

    def close_bases_if_idle_for(self, seconds: float) -> None:
        for base in self._bases.values():
            base.close_if_idle_for(seconds)

    def forget_bases(self) -> None:
        """Let new processes see packages that were installed or upgraded since."""
        for base in self._bases.values():
            base.close()


def _log_output(text: str) -> None:
    for line in text.splitlines():
        log.warning("Python: %s", line)
