"""What a gateway remembers of an editor under the 2025 revisions, and how to tell it again."""

import asyncio
from dataclasses import dataclass, field

from toolcrib._bridge.gateway import Route
from toolcrib._bridge.messages import CANCELLED, Id, Message, as_id, member
from toolcrib._bridge.routing import header_value
from toolcrib._bridge.wire import Deliver, Wire, read_messages
from toolcrib._errors import UnavailableError

INITIALIZED = "notifications/initialized"


@dataclass(eq=False)
class Conversation:
    """One MCP session, from its `initialize` until the gateway forgets it."""

    route: Route
    headers: dict[str, str]
    number: int
    lost: bool = False
    _questions: dict[Id | None, Id | None] = field(default_factory=dict)

    def translating(self, deliver: Deliver) -> Deliver:
        return lambda message: deliver(self.for_editor(message))

    def for_editor(self, message: Message) -> Message:
        """Keeps the ids of its questions apart from those of earlier conversations.

        Each gateway counts them from the start, so a yes to a dialog that is still open could
        otherwise approve another call.
        """
        if self.number > 1 and message.is_request:
            self._questions[renamed := self._rename(message.id)] = message.id
            return message.replace(id=renamed)
        withdrawn = as_id(message.param("requestId")) if message.method == CANCELLED else None
        if self.number > 1 and withdrawn is not None:
            return message.replace(params=message.param() | {"requestId": self._rename(withdrawn)})
        return message

    def for_gateway(self, answer: Message) -> Message | None:
        """None for an answer to another conversation's question."""
        if self.number == 1:
            return answer
        original = self._questions.pop(answer.id, None)
        return None if original is None else answer.replace(id=original)

    def _rename(self, question: Id | None) -> str:
        return f"{self.number}-{question}"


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
                    number = self.conversation.number + 1 if self.conversation else 1
                    self.conversation = Conversation(route, headers, number)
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
