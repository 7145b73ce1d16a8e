"""A running tool's progress and log lines as notifications."""

import math
from typing import Any, get_args

from mcp_types import LoggingLevel

from toolcrib import ToolEvent
from toolcrib._formats import json_text
from toolcrib_server.doors.mcp.exchange import Exchange

_LEVELS = get_args(LoggingLevel)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Relay:
    """Passes on what one request has asked to hear."""

    def __init__(self, exchange: Exchange, params: dict[str, Any], path: str) -> None:
        self._reply = exchange.reply
        self._path = path
        self._token = (params.get("_meta") or {}).get("progressToken")
        self._levels = _LEVELS[_LEVELS.index(exchange.log_level) :] if exchange.log_level else ()
        self._progress = -math.inf
        self.wanted = self._reply.may_stream and (self._token is not None or bool(self._levels))

    async def send(self, event: ToolEvent) -> None:
        if not self.wanted or event.kind not in ("progress", "status", "log"):
            return
        try:
            data = json_text.parse_object(event.data_json)
        except json_text.JsonError:
            return
        if event.kind == "progress":
            await self._send_progress(data)
        elif (level := data.get("level", "info")) in self._levels:
            line = {"level": level, "logger": self._path, "data": data.get("message", "")}
            await self._reply.notify("notifications/message", line)

    async def _send_progress(self, data: dict[str, Any]) -> None:
        done: Any = data.get("progress")
        if self._token is None or not _is_number(done) or done <= self._progress:
            return  # MCP's progress must rise with each notification.
        self._progress = done
        params = {"progressToken": self._token, "progress": done}
        if _is_number(data.get("total")):
            params["total"] = data["total"]
        if data.get("message"):
            params["message"] = str(data["message"])
        await self._reply.notify("notifications/progress", params)
