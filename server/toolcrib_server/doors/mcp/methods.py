"""Checking a request against its revision, and handing it to its method."""

from collections.abc import Awaitable, Callable

from mcp.shared.inbound import (
    InboundLadderRejection,
    classify_inbound_request,
)
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    INVALID_PARAMS,
    LOG_LEVEL_META_KEY,
    METHOD_NOT_FOUND,
)
from mcp_types.methods import CLIENT_REQUESTS, validate_client_request
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)
from pydantic import ValidationError

from toolcrib._formats.jsonrpc import Message
from toolcrib._formats.schema import summarise
from toolcrib._formats.suggest import quote
from toolcrib_server.api.api import Api
from toolcrib_server.doors.mcp.definitions import instructions
from toolcrib_server.doors.mcp.errors import RpcError
from toolcrib_server.doors.mcp.exchange import SERVER_INFO, Exchange, Result
from toolcrib_server.doors.mcp.forms import takes_forms
from toolcrib_server.doors.mcp.library import LibraryMethods
from toolcrib_server.doors.mcp.listening import Listeners, session_of
from toolcrib_server.doors.mcp.sessions import McpSessions
from toolcrib_server.doors.mcp.stateless import Rounds
from toolcrib_server.doors.mcp.tools import ToolMethods
from toolcrib_worker._settings.problems import problems_of

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "prompts": {"listChanged": True},
    "logging": {},
}


class Methods:
    def __init__(
        self, api: Api, sessions: McpSessions, listeners: Listeners, rounds: Rounds
    ) -> None:
        self._sessions = sessions
        self._views = api.views
        tools, library = ToolMethods(api, rounds), LibraryMethods(api)
        self._by_name: dict[str, Callable[[Exchange, Message], Awaitable[None]]] = {
            "initialize": self._initialize,
            "server/discover": self._discover,
            "ping": _ping,
            "logging/setLevel": _set_level,
            "tools/list": tools.list_tools,
            "tools/call": tools.call_tool,
            "resources/list": library.list_resources,
            "resources/templates/list": library.list_templates,
            "resources/read": library.read_resource,
            "resources/subscribe": listeners.subscribe,
            "resources/unsubscribe": listeners.unsubscribe,
            "prompts/list": library.list_prompts,
            "prompts/get": library.get_prompt,
            "subscriptions/listen": listeners.listen,
        }

    async def serve(self, exchange: Exchange, message: Message) -> None:
        name, params = message.method, message.params
        if exchange.stateless:
            _check_envelope(exchange, message)
        if name not in self._by_name or (name, exchange.version) not in CLIENT_REQUESTS:
            text = f"This server has no method {quote(name)} in MCP {exchange.version}."
            raise RpcError(METHOD_NOT_FOUND, text, status=404 if exchange.stateless else 200)
        try:
            validate_client_request(name, exchange.version, params)
        except ValidationError as error:
            problems = problems_of(error)[:3]
            in_envelope = exchange.stateless and problems[0].field.startswith("params._meta")
            text = f"Invalid {name} request. {summarise(problems)}"
            raise RpcError(INVALID_PARAMS, text, status=400 if in_envelope else 200) from None
        if exchange.stateless:
            meta = params["_meta"]
            exchange.can_be_asked = takes_forms(meta[CLIENT_CAPABILITIES_META_KEY])
            exchange.log_level = meta.get(LOG_LEVEL_META_KEY)
        elif session := exchange.mcp_session:
            exchange.can_be_asked = session.can_be_asked and exchange.reply.may_stream
            exchange.log_level = session.log_level
        await self._by_name[name](exchange, message)

    async def _initialize(self, exchange: Exchange, message: Message) -> None:
        wanted = message.params["protocolVersion"]
        version = wanted if wanted in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION
        can_be_asked = takes_forms(message.params["capabilities"])
        session_id = self._sessions.new_id(exchange.caller, version, can_be_asked)
        exchange.reply.headers.append((b"mcp-session-id", session_id.encode()))
        greeting = {"protocolVersion": version, "serverInfo": SERVER_INFO}
        await exchange.finish(greeting | await self._offer(exchange))

    async def _discover(self, exchange: Exchange, message: Message) -> None:
        greeting = {"supportedVersions": MODERN_PROTOCOL_VERSIONS}
        await exchange.finish(greeting | await self._offer(exchange), cacheable=True)

    async def _offer(self, exchange: Exchange) -> Result:
        view = await self._views.of(exchange.caller, exchange.session_id)
        return {"capabilities": _CAPABILITIES, **instructions(view)}


def _check_envelope(exchange: Exchange, message: Message) -> None:
    body = {"method": message.method, "params": message.params}
    verdict = classify_inbound_request(body, headers=exchange.headers)
    if isinstance(verdict, InboundLadderRejection):
        raise RpcError.rejecting(verdict)


async def _ping(exchange: Exchange, message: Message) -> None:
    await exchange.finish({})


async def _set_level(exchange: Exchange, message: Message) -> None:
    session_of(exchange).log_level = message.params["level"]
    await exchange.finish({})
