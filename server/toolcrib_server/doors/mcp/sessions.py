"""The sessions of the 2025 revisions, which have nothing to do with Toolcrib's own.

A session's id is what was agreed in `initialize`, sealed, so it outlives a restart and any replica
takes it. Only what is under way in a session is kept here.
"""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from mcp_types import INVALID_REQUEST

from toolcrib import LimitError
from toolcrib._formats.jsonrpc import RequestId
from toolcrib_server.doors.mcp.errors import RpcError
from toolcrib_server.doors.mcp.reply import Reply
from toolcrib_server.doors.tokens import seal, unseal
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.sealing import Sealer

MAX_SESSIONS = 256
"""For one user. Few clients end theirs, so the longest idle one makes room."""

_IDLE_SECONDS = 86_400


@dataclass(eq=False)
class McpSession:
    version: str
    can_be_asked: bool
    log_level: str | None = None
    subscribed: set[str] = field(default_factory=set)
    running: dict[RequestId, Reply] = field(default_factory=dict)
    asked: dict[RequestId, asyncio.Future[dict[str, Any]]] = field(default_factory=dict)
    """Our requests that the client has yet to answer."""
    listener: Reply | None = None
    ended: bool = False
    used_at: float = 0.0

    @property
    def busy(self) -> bool:
        return bool(self.running or self.listener)

    def end(self) -> None:
        self.ended = True
        for reply in filter(None, [*self.running.values(), self.listener]):
            reply.abandon()

    def cancel(self, request_id: object) -> None:
        if isinstance(request_id, int | str) and request_id in self.running:
            self.running[request_id].abandon()

    def answer(self, request_id: RequestId, result: dict[str, Any]) -> None:
        if (future := self.asked.get(request_id)) and not future.done():
            future.set_result(result)


class McpSessions:
    def __init__(self, sealer: Sealer) -> None:
        self._sealer = sealer
        self._by_user: dict[str, dict[str, McpSession]] = {}

    def new_id(self, caller: Caller, version: str, can_be_asked: bool) -> str:
        return seal(self._sealer, [version, can_be_asked], f"session/{caller.id}")

    def find(self, caller: Caller, session_id: str) -> McpSession:
        """Raises `RpcError` or `LimitError`."""
        session = self._by_user.get(caller.id, {}).get(session_id) or self._take(caller, session_id)
        if session is None or session.ended:
            message = "The MCP session has ended, or is not yours. Send `initialize` again."
            raise RpcError(INVALID_REQUEST, message, status=404)
        session.used_at = time.monotonic()
        return session

    def stop_asking(self) -> None:
        """Dismiss open and later questions: a gateway that is stopping cannot hear answers."""
        for sessions in self._by_user.values():
            for session in sessions.values():
                session.can_be_asked = False
                for request_id in session.asked:
                    session.answer(request_id, {})

    async def sweep(self) -> None:
        since = time.monotonic() - _IDLE_SECONDS
        self._by_user = {
            user_id: kept
            for user_id, sessions in self._by_user.items()
            if (kept := {i: s for i, s in sessions.items() if s.busy or s.used_at > since})
        }

    def _take(self, caller: Caller, session_id: str) -> McpSession | None:
        if (agreed := unseal(self._sealer, session_id, f"session/{caller.id}")) is None:
            return None
        sessions = self._by_user.setdefault(caller.id, {})
        if len(sessions) >= MAX_SESSIONS:
            if not (idle := [i for i, session in sessions.items() if not session.busy]):
                raise LimitError(f"You have {MAX_SESSIONS} MCP sessions in use. Close some.")
            del sessions[min(idle, key=lambda i: sessions[i].used_at)]
        session = sessions[session_id] = McpSession(*agreed)
        return session
