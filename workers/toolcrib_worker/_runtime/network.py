"""A worker's side of its limit on hosts: telling the host of it, and explaining refusals."""

import asyncio
import dataclasses
import select
import socket
from collections import deque

from toolcrib_worker._runtime.orders import Notices, Order
from toolcrib_worker._sandbox.reach import HostList
from toolcrib_worker._sdk.network import Network

_REFUSALS_KEPT = 100
_REFUSALS_TOLD = 3


class WorkerNetwork(Network):
    def __init__(self, order: Order, channel: socket.socket) -> None:
        self._lists = list(order.network)
        self._declared = order.declared
        self._may_use_proxy = False
        self._notices = Notices(channel)
        self._refusals: deque[tuple[float, str, str]] = deque(maxlen=_REFUSALS_KEPT)
        self._unread = select.poll()
        self._unread.register(channel, select.POLLIN)
        asyncio.get_running_loop().add_reader(channel, self._read)

    def allow_proxy(self) -> None:
        self._may_use_proxy = True

    def refusals(self, since: float, *, named_in: str | None = None) -> list[str]:
        """Why the sandbox refused connections since a time, or those whose host is in a text."""
        # The host writes before it answers the system call, so none is on its way.
        if self._unread.poll(0):
            self._read()
        if not self._refusals:
            return []
        messages = {
            entry: message
            for at, entry, message in self._refusals
            if at >= since and (named_in is None or _host_in(entry) in named_in)
        }
        return list(messages.values())[-_REFUSALS_TOLD:]

    def _read(self) -> None:
        for notice in self._notices.receive():
            self._refusals.append((notice["at"], notice["entry"], notice["message"]))
        if self._notices.ended:
            asyncio.get_running_loop().remove_reader(self._notices.channel)

    def _declare(self, hosts: list[str]) -> None:
        if self._declared is not None:
            self.restrict([*self._declared, *hosts])

    def _narrow(self, limit: HostList) -> None:
        super()._narrow(limit)
        self._notices.send(restrict=dataclasses.asdict(limit))

    def _report(self, entry: str) -> None:
        self._notices.send(refused=entry)


def _host_in(entry: str) -> str:
    return (entry.rpartition(":")[0] or entry).strip("[]")
