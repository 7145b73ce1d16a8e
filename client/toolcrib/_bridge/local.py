"""The gateway on this machine, and the bridge's own session in it."""

import asyncio
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from toolcrib._bridge.database import Database
from toolcrib._bridge.gateway import Route
from toolcrib._bridge.launcher import RunningGateway, find_or_start, serving
from toolcrib._protocol.errors import SessionExpiredError, ToolcribError, UnavailableError

if TYPE_CHECKING:
    from toolcrib import AsyncSession


class _Attached(NamedTuple):
    gateway: RunningGateway
    session: "AsyncSession"
    route: Route


class LocalGateway:
    def __init__(self, folder: Path, user: str, key: str | None, database: Database | None) -> None:
        """Without a `key`, it calls as `user`."""
        self._folder = folder
        self._user = user
        self._key = key
        self._database = database
        self._attached: _Attached | None = None
        self._attaching: asyncio.Task[Route] | None = None
        self._last_session = ""
        self._exit = AsyncExitStack()

    def is_up(self) -> bool:
        return self._serving() is not None

    def is_current(self, route: Route) -> bool:
        # Looked up each time, since the port of a gateway that has ended may be anybody's.
        attached = self._attached
        return bool(attached and attached.route is route and attached.gateway == self._serving())

    async def route(self, *, for_tools: bool = False) -> Route:
        if self._attached and self.is_current(self._attached.route):
            route = self._attached.route
        else:
            if self._attaching is None or self._attaching.done():
                self._attaching = asyncio.create_task(self._attach())
                # Its waiters may all have been cancelled by the time that it fails.
                self._attaching.add_done_callback(lambda t: t.cancelled() or t.exception())
            route = await asyncio.shield(self._attaching)
        if for_tools and self._database:
            await self._database.settled()
        return route

    async def has_lapsed(self, route: Route) -> bool:
        if (attached := self._attached) and self.is_current(route):
            try:
                await attached.session.toolkits.configurations()
            except ToolcribError as error:
                # It expires while the machine sleeps.
                if isinstance(error, SessionExpiredError) and self._attached is attached:
                    self._attached = None
        return not self.is_current(route)

    async def close(self) -> None:
        if self._attaching:
            self._attaching.cancel()
            await asyncio.wait([self._attaching])
        await self._exit.aclose()

    def _serving(self) -> RunningGateway | None:
        with suppress(OSError):  # Attaching reports it.
            return serving(self._folder)
        return None

    async def _attach(self) -> Route:
        self._attached = None
        await self._exit.aclose()
        try:
            return await self._open_session(await find_or_start(self._folder))
        except OSError as error:
            raise UnavailableError(
                f"Cannot use {self._folder} as the data directory: {error.strerror}. "
                "Choose another with --data-dir."
            ) from None

    async def _open_session(self, gateway: RunningGateway) -> Route:
        # Not before a gateway is on its way: gRPC is slow to load.
        from toolcrib import AsyncClient
        from toolcrib._bridge.users import close_session, own_key, refuse_admin

        if not gateway.http_url:
            raise UnavailableError(
                f"The gateway of {self._folder} runs with `http: off`, and MCP needs HTTP. "
                "Start it with an address there."
            )
        # Kept from then on, so that revoking it shuts out the bridges that are running.
        self._key = key = self._key or await own_key(self._folder, gateway.address, self._user)
        await refuse_admin(gateway.address, key)
        if self._last_session:
            await close_session(gateway.address, key, self._last_session)
        crib = AsyncClient(gateway.address, key, session=False, reconnect_timeout=0)
        await self._exit.enter_async_context(crib)
        session = await self._exit.enter_async_context(crib.session(inherit=not self._database))
        self._last_session = session.id
        if self._database:
            self._database.connect_in(session)
            self._exit.push_async_callback(self._database.close)
        if gateway.http_url.startswith("unix:"):
            socket = gateway.http_url.removeprefix("unix:")
            route = Route("http://localhost/mcp", key, session.id, socket)
        else:
            route = Route(f"{gateway.http_url}/mcp", key, session.id)
        self._attached = _Attached(gateway, session, route)
        return route
