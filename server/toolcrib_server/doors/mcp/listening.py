"""Telling a client that its lists have changed.

Tools change with scopes, sessions, hosts and workers. A listener compares what its caller sees with
what they saw, which covers them all and costs no query while nothing changes.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import INVALID_REQUEST

from toolcrib import InvalidRequestError, LimitError, UnavailableError
from toolcrib._formats.jsonrpc import Message
from toolcrib_server.api.api import Api
from toolcrib_server.doors.mcp.errors import RpcError
from toolcrib_server.doors.mcp.exchange import Exchange
from toolcrib_server.doors.mcp.library import name_at
from toolcrib_server.doors.mcp.names import Names, names_in
from toolcrib_server.doors.mcp.sessions import McpSession
from toolcrib_server.library.entries import Entries, normal

MAX_LISTENERS = 256
"""For one user."""
MAX_SUBSCRIPTIONS = 1000
"""For one listener."""

_MAX_URI_CHARS = 2048
_LOOK_SECONDS = 0.5
_LISTS = ("tools", "resources", "prompts")


@dataclass
class _Sight:
    names: Names
    tools: list[object]
    resources: list[Entries]
    prompts: list[Entries]

    def revision_at(self, uri: str) -> str | None:
        name = normal(name_at(uri))
        return next((layer[name].revision for layer in self.resources if name in layer), None)


def _check_subscriptions(uris: Collection[str]) -> None:
    if len(uris) > MAX_SUBSCRIPTIONS or any(len(uri) > _MAX_URI_CHARS for uri in uris):
        raise LimitError(
            f"A client may subscribe to {MAX_SUBSCRIPTIONS:,} resources, with URIs of up to "
            f"{_MAX_URI_CHARS:,} characters. Subscribe to fewer."
        )


def session_of(exchange: Exchange) -> McpSession:
    if exchange.mcp_session is None:
        raise InvalidRequestError("This needs an Mcp-Session-Id. Send `initialize` for one.")
    return exchange.mcp_session


class Listeners:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._open: Counter[str] = Counter()
        self._draining = asyncio.Event()

    def drain(self) -> None:
        self._draining.set()

    async def listen(self, exchange: Exchange, message: Message) -> None:
        """`subscriptions/listen`."""
        wanted = message.params["notifications"]
        lists = [name for name in _LISTS if wanted.get(f"{name}ListChanged")]
        agreed: dict[str, Any] = {f"{name}ListChanged": True for name in lists}
        if uris := wanted.get("resourceSubscriptions") or []:
            _check_subscriptions(uris)
            agreed["resourceSubscriptions"] = uris
        tag = {"_meta": {SUBSCRIPTION_ID_META_KEY: message.id}}
        with self._counted(exchange):
            seen = await self._look(exchange)
            acknowledged = "notifications/subscriptions/acknowledged"
            await exchange.reply.notify(acknowledged, {"notifications": agreed} | tag)
            await self._tell(exchange, seen, lists, uris, tag)
        await exchange.finish(tag)

    async def stream(self, exchange: Exchange, session: McpSession) -> None:
        """The `GET` of the 2025 revisions. It replaces the session's last, which may be dead."""
        with self._counted(exchange):
            if session.listener:
                session.listener.abandon()
            reply = session.listener = exchange.reply
            try:
                seen = await self._look(exchange)
                await reply.keep_alive()
                await self._tell(exchange, seen, _LISTS, session.subscribed, {})
                await reply.end()
            finally:
                if session.listener is reply:
                    session.listener = None

    async def subscribe(self, exchange: Exchange, message: Message) -> None:
        subscribed, uri = session_of(exchange).subscribed, message.params["uri"]
        _check_subscriptions(subscribed | {uri})
        subscribed.add(uri)
        await exchange.finish({})

    async def unsubscribe(self, exchange: Exchange, message: Message) -> None:
        session_of(exchange).subscribed.discard(message.params["uri"])
        await exchange.finish({})

    @contextlib.contextmanager
    def _counted(self, exchange: Exchange) -> Iterator[None]:
        user_id = exchange.caller.id
        if not exchange.reply.may_stream:
            raise RpcError(INVALID_REQUEST, "Send `Accept: text/event-stream`.", status=406)
        if self._open[user_id] >= MAX_LISTENERS:
            raise LimitError(f"You have {MAX_LISTENERS} streams of changes open. Close some.")
        self._open[user_id] += 1
        try:
            yield
        finally:
            self._open[user_id] -= 1
            if not self._open[user_id]:
                del self._open[user_id]

    async def _tell(
        self,
        exchange: Exchange,
        seen: _Sight,
        lists: Collection[str],
        uris: Collection[str],
        tag: dict[str, Any],
    ) -> None:
        while not self._draining.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._draining.wait(), _LOOK_SECONDS)
            try:
                now = await self._look(exchange, seen)
            except UnavailableError:
                continue
            for name in lists:
                if getattr(now, name) != getattr(seen, name):
                    await exchange.reply.notify(f"notifications/{name}/list_changed", tag)
            for uri in list(uris) if now.resources != seen.resources else ():
                if now.revision_at(uri) != seen.revision_at(uri):
                    await exchange.reply.notify(
                        "notifications/resources/updated", {"uri": uri} | tag
                    )
            seen = now

    async def _look(self, exchange: Exchange, before: _Sight | None = None) -> _Sight:
        caller, session_id, library = exchange.caller, exchange.session_id, self._api.library
        view = await self._api.views.of(caller, session_id)
        names = names_in(view)
        if before and before.names is names:
            tools = before.tools
        else:
            tools = [(target.path, target.tool) for target in names.visible]
        resources = await library.resources.layers(caller, session_id)
        return _Sight(names, tools, resources, await library.prompts.layers(caller, session_id))
