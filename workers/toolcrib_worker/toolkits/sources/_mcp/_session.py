"""One conversation with a server, in whichever revision it speaks."""

import asyncio
import contextlib
import itertools
import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib import metadata
from typing import Any

from toolcrib_worker import Context, ToolError
from toolcrib_worker._formats import Message, member, text_at
from toolcrib_worker.toolkits.sources._mcp._caller import Caller
from toolcrib_worker.toolkits.sources._mcp._inbox import Inbox
from toolcrib_worker.toolkits.sources._mcp._transport import (
    NotTaken,
    Receive,
    Refused,
    Stale,
    Transport,
    Unanswered,
    Unauthorized,
    Unreachable,
)

STATELESS = "2026-07-28"
WITH_HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")

Connect = Callable[[Receive], Awaitable[Transport]]

_CLIENT = {"name": "toolcrib", "version": metadata.version("toolcrib")}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    "io.modelcontextprotocol/logLevel": "info",
}
_CUT_SHORT = re.compile(r"connection closed|shutting down|timed out", re.IGNORECASE)
"""With the codes -32000 and -32001, how the official SDKs answer for a handler that they left."""

_MAX_INSTRUCTIONS_CHARS = 4000
_PROBE_SECONDS = 2
_OPENING_SECONDS = 1
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 30.0


class Session:
    transport: Transport

    def __init__(self, logger: logging.Logger, on_tools_changed: Callable[[], None]) -> None:
        self.alive = True
        self._on_tools_changed = on_tools_changed
        self._inbox = Inbox(self._tell, logger, on_tools_changed, self._on_listening)
        self._ids = itertools.count(1)
        self._greeting: Any = None
        """What the server said of itself."""
        self._listener: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._has_listened = False

    @property
    def instructions(self) -> str:
        return text_at(self._greeting, "instructions").strip()[:_MAX_INSTRUCTIONS_CHARS]

    @property
    def is_routed(self) -> bool:
        """Whether a request repeats parts of its body in headers."""
        return self.transport.is_remote and self.transport.revision == STATELESS

    def offers(self, capability: str) -> bool:
        return member(self._greeting, "capabilities", capability) is not None

    async def connect(self, connect: Connect) -> None:
        self.transport = await connect(self._inbox.receive)

    async def shake_hands(self, ctx: Context | None, *, probe: bool) -> None:
        """Settle the revision, and begin to listen. Raises `ToolError`."""
        if probe:
            await self._negotiate(ctx)
        else:
            await self._initialize(ctx)
        self._listener = asyncio.create_task(self._listen())
        # A server drops what it has no stream for. Some send no headers before the first event.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_OPENING_SECONDS):
                await self._settled.wait()

    async def request(
        self,
        method: str,
        params: Mapping[str, Any],
        ctx: Context | None,
        *,
        caller: Caller | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Message:
        """A response that has a result. Raises `ToolError`."""
        params, headers = dict(params), dict(headers or {})
        meta: dict[str, Any] = {"progressToken": caller.token} if caller else {}
        if stateless := self.transport.revision == STATELESS or method == "server/discover":
            meta |= _ENVELOPE
            headers |= {"mcp-protocol-version": STATELESS, "mcp-method": method}
        if meta:
            params["_meta"] = meta
        request = Message.of(id=next(self._ids), method=method, params=params)
        try:
            receive = partial(self._inbox.receive_for, caller)
            response = await self.transport.ask(request, ctx, headers, receive)
        except Stale:
            self.alive = False
            raise
        except (asyncio.CancelledError, Unanswered):
            if caller:
                self._inbox.give_up(request)
                # Over HTTP, the stateless revision takes hanging up for it.
                if not (stateless and self.transport.is_remote):
                    cancel = {"requestId": request.id}
                    self._inbox.send_soon(
                        Message.of(method="notifications/cancelled", params=cancel)
                    )
            raise
        if (error := member(response.body, "error")) is not None:
            refusal = Refused(error)
            if member(error, "code") in (-32000, -32001) and _CUT_SHORT.search(str(refusal)):
                raise Unanswered(str(refusal).removesuffix(".") + ".")
            raise refusal
        if not isinstance(response.result, dict):
            raise Unanswered("The MCP server's answer has no result.")
        return response

    async def call(
        self, params: dict[str, Any], caller: Caller, headers: Mapping[str, str], *, as_task: bool
    ) -> Message:
        """The response to one `tools/call`. Raises `ToolError`."""
        ask = partial(self.request, ctx=caller.ctx, caller=caller, headers=headers)
        with self._inbox.serving(caller):
            if not (as_task and self.transport.revision != STATELESS):
                return await ask("tools/call", params)
            response = await ask("tools/call", params | {"task": {}})
            if not (task_id := text_at(response.result, "task", "taskId")):
                return response
            try:
                return await ask("tasks/result", {"taskId": task_id})
            except asyncio.CancelledError:
                cancel = {"id": next(self._ids), "method": "tasks/cancel"}
                self._inbox.send_soon(Message.of(**cancel, params={"taskId": task_id}))
                raise
            except Refused:
                raise
            except ToolError as error:  # The task has begun, whatever became of this request.
                raise Unanswered(str(error)) from None

    async def close(self) -> None:
        self.alive = False
        try:
            if self._listener:
                self._listener.cancel()
                await asyncio.wait([self._listener])
            await self._inbox.close()
        finally:
            await self.transport.close()

    async def _tell(self, message: Message) -> None:
        await self.transport.tell(message, None)

    async def _negotiate(self, ctx: Context | None) -> None:
        """Ask for the stateless revision. An older server refuses that, or says nothing."""
        probe = asyncio.create_task(self._discover(ctx))
        try:
            await asyncio.wait([probe], timeout=_PROBE_SECONDS)
            if not (probe.done() and probe.result()):
                try:
                    await self._initialize(ctx)
                except Refused:  # It may only have been slow, and have taken the probe since.
                    await asyncio.wait([probe], timeout=_PROBE_SECONDS)
                    if not (probe.done() and probe.result()):
                        raise
                else:
                    return
            self.transport.revision = STATELESS
            self._greeting = probe.result()
        finally:
            probe.cancel()
            await asyncio.gather(probe, return_exceptions=True)

    async def _discover(self, ctx: Context | None) -> Any:
        """The server's description of itself, if it speaks the stateless revision."""
        try:
            result = (await self.request("server/discover", {}, ctx)).result
        except (Unreachable, Unauthorized):
            raise
        except (NotTaken, Refused, Unanswered):
            return None
        versions = member(result, "supportedVersions")
        return result if isinstance(versions, list) and STATELESS in versions else None

    async def _initialize(self, ctx: Context | None) -> None:
        # An empty object means forms, and is all that servers before 2025-11-25 understand.
        offer = {"protocolVersion": WITH_HANDSHAKE[-1], "capabilities": {"elicitation": {}}}
        result = (await self.request("initialize", offer | {"clientInfo": _CLIENT}, ctx)).result
        if (revision := text_at(result, "protocolVersion")) not in WITH_HANDSHAKE:
            known = ", ".join([*WITH_HANDSHAKE, STATELESS])
            raise NotTaken(f'The server speaks MCP "{revision[:40]}", and Toolcrib only {known}.')
        self.transport.revision, self._greeting = revision, result
        await self.transport.tell(Message.of(method="notifications/initialized"), ctx)

    async def _listen(self) -> None:
        delay = _FIRST_DELAY
        while True:
            began = time.monotonic()
            try:
                if self.transport.revision != STATELESS:
                    await self.transport.listen(self._on_listening)
                elif self._tools_may_change:
                    wanted = {"notifications": {"toolsListChanged": True}}
                    await self.request("subscriptions/listen", wanted, None)
                else:
                    return
            except Stale:
                if self._has_listened:  # Or else its 404 means that it has no such stream.
                    self.alive = False
                    self._on_tools_changed()
                return
            except ToolError as error:
                if not (error.retryable or self._has_listened):
                    return
            finally:
                self._settled.set()
            if not self.transport.is_remote:
                return
            lasted = time.monotonic() - began > _LONGEST_DELAY
            delay = _FIRST_DELAY if lasted else min(2 * delay, _LONGEST_DELAY)
            await asyncio.sleep(delay)

    def _on_listening(self) -> None:
        if self._settled.is_set() and self._tools_may_change:
            self._on_tools_changed()  # They may have, while nothing listened.
        self._has_listened = True
        self._settled.set()

    @property
    def _tools_may_change(self) -> bool:
        return member(self._greeting, "capabilities", "tools", "listChanged") is True
