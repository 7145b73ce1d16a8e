"""What a gateway remembers of an editor under the 2025 revisions, and how to tell it again."""

import asyncio
from dataclasses import dataclass

from toolcrib._bridge.gateway import Route
from toolcrib._bridge.routing import header_value
from toolcrib._bridge.wire import Deliver, Wire, read_messages
from toolcrib._formats.jsonrpc import Message, member
from toolcrib._protocol.errors import UnavailableError

INITIALIZED = "notifications/initialized"


@dataclass(eq=False)
class Conversation:
    """One MCP session, from its `initialize` until the gateway forgets it."""

    route: Route
    headers: dict[str, str]
    lost: bool = False


class Handshake:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._initialize: Message | None = None
        self._lasting: dict[str, Message] = {}
        """The requests whose effect lasts: a log level, and subscriptions."""
        self._resuming = asyncio.Lock()
        self.conversation: Conversation | None = None
        self.capabilities: object = None

    async def begin(self, route: Route, initialize: Message, deliver: Deliver) -> None:
        """Raises `ToolcribError`."""
        async with self._wire.open("POST", route, {}, initialize) as response:

            async def note(reply: Message) -> None:
                if isinstance(version := member(reply.body, "result", "protocolVersion"), str):
                    headers = {"mcp-protocol-version": header_value(version)}
                    if session := response.headers.get("mcp-session-id"):
                        headers["mcp-session-id"] = session
                    self.conversation = Conversation(route, headers)
                    self.capabilities = member(reply.body, "result", "capabilities")
                    self._initialize = initialize
                await deliver(reply)

            await read_messages(response, note)

    def remember(self, request: Message) -> None:
        if request.method == "logging/setLevel":
            self._lasting["level"] = request
        elif request.method == "resources/subscribe":
            self._lasting[f"uri {request.param('uri')}"] = request
        elif request.method == "resources/unsubscribe":
            self._lasting.pop(f"uri {request.param('uri')}", None)

    async def resume(self, route: Route) -> Conversation | None:
        """The conversation on a route, begun anew if need be. None before any `initialize`."""
        async with self._resuming:
            old = self.conversation
            if not (old and self._initialize) or (old.route is route and not old.lost):
                return old
            await self.begin(route, self._initialize, _ignore)
            if (new := self.conversation) is old or new is None:
                raise UnavailableError("The gateway has changed. Restart this MCP server.")
            new.lost = True  # Until it is whole.
            for message in (Message.of(method=INITIALIZED), *self._lasting.values()):
                async with self._wire.open("POST", route, new.headers, message) as response:
                    await read_messages(response, _ignore)
            new.lost = False
            return new


async def _ignore(message: Message) -> None:
    """The editor had these answers the first time."""
