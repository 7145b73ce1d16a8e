"""Whether a balancer should send requests to this gateway."""

import time

from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.settings.model import Settings
from toolcrib_server.store.database import Store

_GATHER_SECONDS = 2.0
"""Hosts find a new replica at different moments, and the first may not offer every toolkit."""


class Readiness:
    def __init__(self, settings: Settings, store: Store, hosts: Hosts) -> None:
        self.stopping = False
        self._store = store
        self._hosts = hosts
        gathers = settings.is_replica and settings.worker_listen != "off"
        self._gather_seconds = _GATHER_SECONDS if gathers else 0

    def obstacle(self) -> str:
        """Why not, in words that anybody may read. Empty if it is ready."""
        if self.stopping:
            return "the gateway is stopping"
        if self._store.changes.cut_off:
            return "the gateway is cut off from its store"
        if not self._store.writable:
            return "the gateway cannot write to its store"
        if all(host.draining for host in self._hosts.attached):
            return "no worker host is attached"
        if time.monotonic() < self._hosts.first_attached_at + self._gather_seconds:
            return "worker hosts are still attaching"
        return ""
