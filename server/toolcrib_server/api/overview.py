"""What the console shows beyond the RPCs."""

from dataclasses import replace
from typing import Any

from toolcrib import InvalidRequestError
from toolcrib_server.audit.history import Activity, History
from toolcrib_server.identity.caller import Caller
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.pool import Pool

_LAST_LINES = 20
_SPANS = {"hour": (60, 60), "day": (1800, 48)}
"""The seconds in each period of the chart, and the number of periods."""


class Overview:
    def __init__(self, hosts: Hosts, pool: Pool, history: History) -> None:
        self._hosts = hosts
        self._pool = pool
        self._history = history

    def configurable(self, caller: Caller) -> list[str]:
        offered = (offer.definition for offer in self._hosts.toolkits.values())
        return [each.name for each in offered if caller.role.may_configure(each)]

    async def activity(self, caller: Caller, span: str) -> Activity:
        if span not in _SPANS:
            raise InvalidRequestError(f"`span` must be one of: {', '.join(_SPANS)}.")
        return await self._history.activity(caller, *_SPANS[span])

    def crashes(self, caller: Caller) -> list[Any]:
        return [
            replace(each, lines=list(each.lines)[-_LAST_LINES:])
            for each in self._pool.crashes(caller)
        ]
