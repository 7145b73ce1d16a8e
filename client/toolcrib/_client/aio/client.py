"""`AsyncClient` and `AsyncSession`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

from toolcrib._client import sessions
from toolcrib._client.admin import AsyncAdmin
from toolcrib._client.aio.connection import BoundScope, Connection
from toolcrib._client.aio.tools import AsyncTools
from toolcrib._client.approvals import AsyncApprovals
from toolcrib._client.connections import AsyncConnections
from toolcrib._client.endpoint import Locator
from toolcrib._client.library import AsyncPrompts, AsyncResources
from toolcrib._client.link import ApprovalHandler, ElicitHandler, Link
from toolcrib._client.runs import AsyncRuns
from toolcrib._client.state import AsyncState
from toolcrib._client.toolkits import AsyncToolkits
from toolcrib._process.tls import Tls
from toolcrib._protocol.errors import InvalidRequestError


class AsyncSession:
    """A temporary scope. It opens on entering the block or on first use, and is kept alive."""

    def __init__(self, scope: BoundScope) -> None:
        self._scope = scope
        self.toolkits = AsyncToolkits(scope)
        self.tools = AsyncTools(scope)
        self.state = AsyncState(scope)
        self.connections = AsyncConnections(scope)
        self.approvals = AsyncApprovals(scope)
        self.runs = AsyncRuns(scope)
        self.resources = AsyncResources(scope)
        self.prompts = AsyncPrompts(scope)

    @property
    def id(self) -> str:
        """The session's id. Empty until it opens, and for a client without a session."""
        return self._scope.view.session_id

    def session(
        self,
        toolkits: Iterable[Mapping[str, Any]] | None = None,
        *,
        inherit: bool = True,
        idle_timeout: float | None = None,
        record: bool = False,
        replay: str | None = None,
    ) -> "AsyncSession":
        """A session inside this one, on the same channel. See `Client.session`."""
        request = sessions.session_request(toolkits, inherit, idle_timeout, record, replay)
        return AsyncSession(BoundScope(self._scope.connection, request, self._scope))

    async def close(self) -> None:
        """End the session and delete its configurations."""
        await self._scope.close()

    async def __aenter__(self) -> Self:
        await self._scope.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncClient(AsyncSession):
    """`Client` for asyncio, with the same arguments and methods."""

    def __init__(
        self,
        address: str | None = None,
        key: str | None = None,
        *,
        session: bool = True,
        data_dir: str | os.PathLike[str] | None = None,
        tls: Tls | None = None,
        reconnect_timeout: float = 3.0,
        on_approval: ApprovalHandler | None = None,
        on_elicit: ElicitHandler | None = None,
    ) -> None:
        connection = Connection(
            Link(Locator(address, key, data_dir, tls), reconnect_timeout, on_approval, on_elicit)
        )
        super().__init__(BoundScope(connection, sessions.session_request() if session else None))
        self.admin = AsyncAdmin(self._scope)

    def as_user(self, user_id: str) -> AsyncSession:
        """The saved scope of one of this backend's end users, on the same channel."""
        if not user_id:  # On the wire, no id means the backend itself.
            raise InvalidRequestError("An end user's id cannot be empty.")
        return AsyncSession(BoundScope(self._scope.connection, None, as_user=user_id))

    async def close(self) -> None:
        """Close the sessions that are still open, and the channel."""
        await self._scope.connection.close()

    async def __aenter__(self) -> Self:
        try:
            return await super().__aenter__()
        except BaseException:
            await self._scope.connection.disconnect()
            raise
