"""One request, with who sent it and what their client can do."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar

import orjson
from mcp_types import SERVER_INFO_META_KEY

from toolcrib_server.api.paging import MAX_PAGE_SIZE, cut_page
from toolcrib_server.call.call import CallRequest
from toolcrib_server.doors.mcp.reply import Reply
from toolcrib_server.doors.mcp.sessions import McpSession
from toolcrib_server.identity.caller import Caller

SERVER_INFO = {"name": "toolcrib", "title": "Toolcrib", "version": version("toolcrib")}

Result = dict[str, Any]


@dataclass(slots=True)
class Exchange:
    caller: Caller
    recheck: Callable[[], Awaitable[Caller]]
    """Authenticates the request again."""
    headers: Mapping[str, str]
    reply: Reply
    session_id: str
    """Toolcrib's session. Empty for the user's scope."""
    mode: str
    """Which tools are listed: "search", "code", or empty for all."""
    version: str
    stateless: bool
    mcp_session: McpSession | None = None
    can_be_asked: bool = False
    log_level: str | None = None

    def trace(self, request: CallRequest, params: Mapping[str, Any]) -> None:
        """Give a call its client's span: that in `_meta`, or else that of the HTTP request."""
        meta = params.get("_meta")
        carrier = meta if isinstance(meta, dict) and "traceparent" in meta else self.headers
        request.traceparent = str(carrier.get("traceparent", ""))
        request.tracestate = str(carrier.get("tracestate", ""))

    def encode(self, result: Result, *, cacheable: bool = False) -> bytes:
        """A result as this revision has it. What a caller sees is private, and may change."""
        if self.stateless:
            result.setdefault("resultType", "complete")
            result.setdefault("_meta", {})[SERVER_INFO_META_KEY] = SERVER_INFO
            if cacheable:
                result |= {"ttlMs": 0, "cacheScope": "private"}
        return orjson.dumps(result)

    async def finish(self, result: Result, *, cacheable: bool = False) -> None:
        await self.reply.result(self.encode(result, cacheable=cacheable))


T = TypeVar("T")


def page(
    key: str, items: Sequence[T], params: dict[str, Any], encode: Callable[[T], dict[str, Any]]
) -> Result:
    """Pages are large, since some clients read only the first."""
    token = params.get("cursor") or ""
    texts, cursor = cut_page(items, token, MAX_PAGE_SIZE, lambda i: orjson.dumps(encode(i)), len)
    return {key: list(map(orjson.Fragment, texts))} | ({"nextCursor": cursor} if cursor else {})
