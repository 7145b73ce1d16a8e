"""The way to `/mcp`. The MCP SDK takes a second to import, so the first request loads the door."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from toolcrib_server.api.api import Api
from toolcrib_server.doors.http.origins import Origins

if TYPE_CHECKING:
    from toolcrib_server.doors.mcp.door import McpDoor

PATH = "/mcp"
METADATA_PATH = "/.well-known/oauth-protected-resource"


class McpEntrance:
    def __init__(self, api: Api, origins: Origins) -> None:
        self._api = api
        self._origins = origins
        self._door: McpDoor | None = None
        self._loading = asyncio.Lock()
        self._draining = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._door or await self._load()).serve(scope, receive, send)

    def metadata_routes(self) -> list[Route]:
        """RFC 9728's document, which tells a client where to get a token."""
        if (oidc := self._api.settings.oidc) is None:
            return []

        async def metadata(request: Request) -> Response:
            return JSONResponse(
                {
                    "resource": self._origins.base_url(request.headers.get("host", "")) + PATH,
                    "resource_name": "Toolcrib",
                    "authorization_servers": [oidc.issuer],
                    "scopes_supported": oidc.scopes,
                    "bearer_methods_supported": ["header"],
                }
            )

        return [Route(METADATA_PATH + PATH, metadata), Route(METADATA_PATH, metadata)]

    def drain(self) -> None:
        self._draining = True
        if self._door:
            self._door.drain()

    async def close(self, grace: float) -> None:
        if self._door:
            await self._door.close(grace)

    async def _load(self) -> "McpDoor":
        async with self._loading:
            if self._door is None:
                await asyncio.to_thread(importlib.import_module, "toolcrib_server.doors.mcp.door")
                from toolcrib_server.doors.mcp.door import McpDoor

                self._door = McpDoor(self._api, self._origins)
                if self._draining:
                    self._door.drain()
            return self._door
