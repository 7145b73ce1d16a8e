"""A server as its tools see it: always there, whatever becomes of its process or its session."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from toolcrib_worker import ConfigError, Context, Output, SetupContext, Tool, ToolError
from toolcrib_worker.toolkits.sources._importing import Import
from toolcrib_worker.toolkits.sources._mcp._calls import call_tool
from toolcrib_worker.toolkits.sources._mcp._definitions import LOADER, Operation, import_tools
from toolcrib_worker.toolkits.sources._mcp._library import Library
from toolcrib_worker.toolkits.sources._mcp._lists import read_list
from toolcrib_worker.toolkits.sources._mcp._session import Connect, Session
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

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 30.0


@contextlib.asynccontextmanager
async def open_server(setup: SetupContext[McpSettings]) -> AsyncIterator["Server"]:
    """Raises `ConfigError`."""
    async with _connector(setup) as connect, contextlib.aclosing(Server(setup, connect)) as server:
        try:
            await server.start()
        except ToolError as error:
            if (
                isinstance(error, Unauthorized)
                and error.offers_oauth
                and not _was_given_a_key(setup.config)
            ):
                reason = "The server has each user sign in. Set this to oauth."
                raise ConfigError(reason, field="auth.type") from None
            raise ConfigError(str(error), field="url" if setup.config.url else "command") from None
        yield server


def _was_given_a_key(settings: McpSettings) -> bool:
    """A header or a query may also just pick a project."""
    names = " ".join([*settings.headers, *settings.query])
    return settings.auth.type != "none" or bool(re.search("(?i)auth|key|token|secret", names))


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
        self._lacks_token = setup.config.auth.is_per_user
        """Until a call brings one, the list of tools may be incomplete."""
        self._offered: tuple[list[Any], bool] | None = None
        """The list that the tools were made from, and whether their requests are routed."""
        self._operations: dict[str, Operation] = {}
        self._names: list[str] = []
        self._library = Library(setup.config, self._live)
        self._changed = asyncio.Event()
        self._follower: asyncio.Task[None] | None = None

    async def start(self) -> None:
        try:
            await self._load(None)
        except Unauthorized:
            if not self._lacks_token:
                raise
            self._offer([], None)
            remedy = "Run `toolcrib connect` with this source's name."
            if provider := self._settings.auth.provider:
                remedy = f"Run `toolcrib connect {provider}`, and then call its `{LOADER}` once."
            self._setup.warn(f"The server lists its tools only with a user's token. {remedy}")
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

    async def _live(self, ctx: Context) -> Session:
        session = self._session
        return session if session and session.alive else await self._load(ctx, again=False)

    async def _call(self, ctx: Context, operation: Operation, arguments: dict[str, Any]) -> Output:
        async def find() -> tuple[Session, Operation]:
            session = await self._live(ctx)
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
        explained = kind(text, code=code, retryable=failure.retryable)
        if isinstance(explained, Unauthorized) and isinstance(failure, Unauthorized):
            explained.offers_oauth = failure.offers_oauth
        raise explained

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
        # A server that has only resources or prompts may refuse to list tools.
        toolless = not session.offers("tools") and any(
            map(session.offers, ("resources", "prompts"))
        )
        listed = [] if toolless else await read_list(session, "tools", ctx)
        if (listed, session.is_routed) != self._offered or ctx:
            self._offer(listed, session)

    def _offer(self, listed: list[Any], session: Session | None) -> None:
        importing, by_user = Import(self._setup), self._settings.auth.is_per_user
        routed = bool(session and session.is_routed)
        self._offered = listed, routed
        self._operations = import_tools(
            importing,
            listed,
            self._call,
            routed=routed,
            with_loader=by_user,
            instructions=session.instructions if session else "",
        )
        self._names = [tool.spec.name for tool in importing.tools]
        # A resource takes no bound parameter, so it could show one user what is another's.
        if session and (self._settings.include or not self._settings.bind):
            for tool in self._library.tools(session):
                if importing.filter.keeps([tool.spec.name], changes_nothing=True):
                    importing.tools.append(tool)
        if by_user:
            importing.tools.append(
                Tool(self._load_for, name=LOADER, side_effects="read", deferred=bool(self._names))
            )
        elif not (listed or importing.tools):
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
