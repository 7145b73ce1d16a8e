"""Getting an editor's messages to the gateway, which may have restarted since the last one."""

import contextlib
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from toolcrib._bridge.gateway import Gateway
from toolcrib._bridge.handshake import Handshake
from toolcrib._bridge.routing import RoutingHeaders
from toolcrib._bridge.wire import Deliver, NotTaken, Refused, Wire, cut_short, read_messages
from toolcrib._formats.jsonrpc import Message
from toolcrib._protocol.errors import ToolcribError


class Upstream:
    def __init__(self, gateway: Gateway, wire: Wire) -> None:
        self.gateway = gateway
        self.handshake = Handshake(wire)
        self._wire = wire
        self._routing = RoutingHeaders()

    async def ask(self, request: Message, deliver: Deliver) -> None:
        """Deliver what a request brings, its response last. Raises `ToolcribError` without one."""
        answered = False

        async def note(message: Message) -> None:
            nonlocal answered
            if not message.method:
                answered = True
                if message.id is None:  # It was refused before its id was read.
                    message = message.replace(id=request.id)
                if "result" in message.body:
                    self.handshake.remember(request)
                if request.method == "tools/list":
                    self._routing.learn(message)
            await deliver(message)

        try:
            await self._exchange(request, note)
        except Refused as refusal:
            if refusal.reply is None:
                raise
            await note(refusal.reply)
        except ToolcribError:
            if not answered:
                raise
        if not answered:
            raise cut_short()

    async def listen(self, deliver: Deliver, on_open: Callable[[], Awaitable[None]]) -> None:
        """Deliver what the gateway says unasked in a conversation. Raises `ToolcribError`."""
        await self._exchange(None, deliver, on_open)

    async def tell(self, message: Message) -> None:
        """Pass on a notification or an answer, unless the gateway that it is for has gone."""
        conversation = self.handshake.conversation
        if conversation is None or not self.gateway.is_current(route := conversation.route):
            return
        async with self._wire.open("POST", route, conversation.headers, message) as response:
            await response.aread()

    async def leave(self) -> None:
        """End the conversation, and with it the calls that still run."""
        conversation = self.handshake.conversation
        if not (conversation and "mcp-session-id" in conversation.headers):
            return
        if self.gateway.is_current(conversation.route):
            with contextlib.suppress(ToolcribError):
                async with self._wire.open("DELETE", conversation.route, conversation.headers):
                    pass

    async def _exchange(
        self,
        request: Message | None,
        deliver: Deliver,
        on_open: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """A request that was not taken is sent once more, if the cause has been mended."""
        method = request.method if request else ""
        for is_last in (False, True):
            route = await self.gateway.route(for_tools=method.startswith("tools/"))
            conversation = None
            try:
                if request and method == "initialize":
                    return await self.handshake.begin(route, request, deliver)
                if request and request.revision:
                    headers = self._routing.of(request)
                else:
                    conversation = await self.handshake.resume(route)
                    headers = conversation.headers if conversation else {}
                verb = "POST" if request else "GET"
                async with self._wire.open(verb, route, headers, request) as response:
                    if on_open:
                        await on_open()
                    return await read_messages(response, deliver)
            except NotTaken as refusal:
                forgotten = False
                if conversation and refusal.status == HTTPStatus.NOT_FOUND:
                    forgotten = conversation.lost = "mcp-session-id" in conversation.headers
                if is_last or not (await self.gateway.has_lapsed(route) or forgotten):
                    raise
        return None
