"""A server as its tools see it: always there, whatever becomes of its process or its session."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from toolcrib_worker import ConfigError, Context, Output, SetupContext, Tool, ToolError
from toolcrib_worker._formats import as_id, member, text_at
from toolcrib_worker.toolkits.sources._importing import Import
from toolcrib_worker.toolkits.sources._mcp._calls import call_tool
from toolcrib_worker.toolkits.sources._mcp._definitions import LOADER, Operation, import_tools
from toolcrib_worker.toolkits.sources._mcp._session import STATELESS, Connect, Session
from toolcrib_worker.toolkits.sources._mcp._stdio import StdioTransport
from toolcrib_worker.toolkits.sources._mcp._toolkit import McpSettings
from toolcrib_worker.toolkits.sources._mcp._transport import (
    NotTaken,
    Receive,
    Stale,
    Transport,
    Unanswered,
    Unauthorized,
)
from toolcrib_worker.toolkits.sources._settings import MIB

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 30.0

MAX_PAGES = 1000
MAX_TOOLS = 10_000
MAX_LIST_BYTES = 64 * MIB


@contextlib.asynccontextmanager
async def open_server(setup: SetupContext[McpSettings]) -> AsyncIterator["Server"]:
    """Raises `ConfigError`."""
    async with _connector(setup) as connect, contextlib.aclosing(Server(setup, connect)) as server:
        try:
            await server.start()
        except ToolError as error:
            raise ConfigError(str(error), field="url" if setup.config.url else "command") from None
        yield server


@contextlib.asynccontextmanager
async def _connector(setup: SetupContext[McpSettings]) -> AsyncIterator[Connect]:
    if setup.config.command:
        if setup.config.network is not None:
            setup.network.restrict(setup.config.network, setting="network")
        yield partial(StdioTransport.open, setup.config)
        return
    # A program's worker does without the HTTP libraries.
    from toolcrib_worker.toolkits.sources._mcp._http import Endpoint, HttpTransport
    from toolcrib_worker.toolkits.sources._upstream import keep_to, open_upstream

    keep_to(setup, [setup.config.url or ""])
    async with open_upstream(setup) as upstream:
        endpoint = Endpoint(setup.config, upstream)

        async def connect(receive: Receive) -> Transport:
            return HttpTransport(endpoint, receive)

        yield connect


class Server:
    def __init__(self, setup: SetupContext[McpSettings], connect: Connect) -> None:
        self._setup = setup
        self._settings = setup.config
        self._connect = connect
        self._session: Session | None = None
        self._connecting = asyncio.Lock()
        self._probes = True
        self._lacks_token = bool(setup.config.auth.provider)
        """Until a call brings one, the list of tools may be incomplete."""
        self._offered: tuple[list[Any], bool] | None = None
        """The list that the tools were made from, and whether their requests are routed."""
        self._operations: dict[str, Operation] = {}
        self._names: list[str] = []
        self._changed = asyncio.Event()
        self._follower: asyncio.Task[None] | None = None

    async def start(self) -> None:
        try:
            await self._load(None)
        except Unauthorized:
            if not self._lacks_token:
                raise
            self._offer([], routed=False)
            self._setup.warn(
                "The server lists its tools only with a user's token. Run `toolcrib connect "
                f"{self._settings.auth.provider}`, and then call this source's `{LOADER}` once."
            )
        if self._lacks_token:  # A server may tie a session to whoever began it.
            await self._hang_up()
            self._lacks_token, self._offered = False, None
            self._changed.clear()
        self._follower = asyncio.create_task(self._follow_changes())

    async def aclose(self) -> None:
        if self._follower:
            self._follower.cancel()
            await asyncio.wait([self._follower])
        await self._hang_up()

    async def _call(self, ctx: Context, operation: Operation, arguments: dict[str, Any]) -> Output:
        async def find() -> tuple[Session, Operation]:
            session = self._session
            if not (session and session.alive):
                session = await self._load(ctx, again=False)
            if (listed := self._operations.get(operation.name)) is None or listed != operation:
                reason = "The server has changed or dropped this tool. List the tools again."
                raise NotTaken(reason)
            return session, listed

        return await call_tool(ctx, self._settings, find, operation, arguments)

    async def _load_for(self, ctx: Context) -> list[str]:
        """Read this MCP server's list of tools with your own token, and offer them.

        Call it if this source has no other tools, or lacks one that your account has.
        """
        await self._load(ctx)
        return self._names

    async def _load(self, ctx: Context | None, *, again: bool = True) -> Session:
        """A live session whose tools have been listed. Raises `ToolError`, but no `Unanswered`."""
        seconds = self._settings.timeout_seconds
        opened: list[Session] = []
        try:
            async with asyncio.timeout(seconds), self._connecting:
                if (session := self._session) and session.alive:
                    with contextlib.suppress(Stale):
                        if again:
                            await self._learn(session, ctx)
                        return session
                await self._hang_up()
                self._session = await self._begin(ctx, opened)
                return self._session
        except TimeoutError:
            reason = f"The MCP server did not list its tools in {seconds:g} s (timeout_seconds)."
            failure: ToolError = NotTaken(reason, code="TIMEOUT", retryable=True)
        except ToolError as error:
            failure = error
        text = str(failure)
        if latest := opened[-1] if opened else self._session:
            text = latest.transport.explain(text, starting=bool(opened))
        kind = Unauthorized if isinstance(failure, Unauthorized) else NotTaken
        code = "TOOL_ERROR" if failure.code == "INVALID_ARGUMENTS" else failure.code
        raise kind(text, code=code, retryable=failure.retryable)

    async def _begin(self, ctx: Context | None, opened: list[Session]) -> Session:
        session = Session(self._setup.logger, self._changed.set)
        await session.connect(self._connect)
        opened.append(session)
        try:
            await session.shake_hands(ctx, probe=self._probes)
            await self._learn(session, ctx)
            return session
        except BaseException as error:
            await session.close()
            died = isinstance(error, Stale | Unanswered) and not session.transport.is_remote
            if not (died and self._probes and not session.transport.revision):
                raise
        # Some programs exit if anything comes before `initialize`.
        self._probes = False
        try:
            return await self._begin(ctx, opened)
        except BaseException:
            self._probes = True
            raise

    async def _hang_up(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def _learn(self, session: Session, ctx: Context | None) -> None:
        listed, transport = await list_tools(session, ctx), session.transport
        routed = transport.is_remote and transport.revision == STATELESS
        if (listed, routed) != self._offered or ctx:
            self._offer(listed, routed=routed)

    def _offer(self, listed: list[Any], *, routed: bool) -> None:
        importing, by_user = Import(self._setup), bool(self._settings.auth.provider)
        self._offered = listed, routed
        self._operations = import_tools(
            importing, listed, self._call, routed=routed, with_loader=by_user
        )
        self._names = [tool.spec.name for tool in importing.tools]
        if by_user:
            importing.tools.append(
                Tool(self._load_for, name=LOADER, side_effects="read", deferred=bool(self._names))
            )
        elif not listed:
            self._setup.warn("The server lists no tools.")
        importing.finish(completed_by=LOADER if self._lacks_token else "", fixed=False)

    async def _follow_changes(self) -> None:
        delay = _FIRST_DELAY
        while await self._changed.wait():
            self._changed.clear()
            try:
                await self._load(None)
                delay = _FIRST_DELAY
            except ToolError as error:
                self._setup.logger.warning("The tools were not listed again: %s", error)
                self._changed.set()
                delay = min(4 * delay, _LONGEST_DELAY)
            await asyncio.sleep(delay)


async def list_tools(session: Session, ctx: Context | None) -> list[Any]:
    """Their descriptions, each once. Raises `ToolError`."""
    tools: list[Any] = []
    by_name: dict[str, Any] = {}
    cursors: set[object] = {None, ""}
    params: dict[str, Any] = {}
    size = 0
    for _ in range(MAX_PAGES):
        response = await session.request("tools/list", params, ctx)
        if not isinstance(page := member(response.result, "tools") or [], list):
            raise NotTaken("The MCP server's list of tools is not a list.")
        for tool in page:
            first = by_name.setdefault(text_at(tool, "name"), tool)
            if first is tool or first != tool:  # A page may come twice.
                tools.append(tool)
        size += response.size
        if len(tools) > MAX_TOOLS or size > MAX_LIST_BYTES:
            break
        if (cursor := as_id(member(response.result, "nextCursor"))) in cursors:
            return tools
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise NotTaken(
        f"The MCP server's list is past {MAX_TOOLS:,} tools, {MAX_PAGES:,} pages or "
        f"{MAX_LIST_BYTES // MIB} MiB. Have it offer fewer tools."
    )
