"""The HTTP listener."""

import asyncio
import contextlib
import math
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from toolcrib._protocol.channel import is_local
from toolcrib_server.api.api import Api
from toolcrib_server.doors.binding import bind
from toolcrib_server.doors.console.actions import GrpcListener
from toolcrib_server.doors.console.door import ConsoleDoor
from toolcrib_server.doors.console.sign_ins import SignIns
from toolcrib_server.doors.http.connections import LimitedConnection
from toolcrib_server.doors.http.metrics import metrics_route
from toolcrib_server.doors.http.oauth import oauth_routes
from toolcrib_server.doors.http.origins import Origins
from toolcrib_server.doors.mcp.loader import PATH, McpEntrance
from toolcrib_server.doors.mcp.loader import PATH as MCP_PATH
from toolcrib_server.doors.tls import ListenerTls
from toolcrib_server.settings.model import Address

_KEEP_ALIVE_SECONDS = 75
"""Longer than clients and proxies keep an idle connection, so that no call meets one closing."""


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The gateway handles them, and stops its doors in order.


class HttpDoor:
    def __init__(
        self,
        api: Api,
        address: Address,
        tls: ListenerTls | None,
        *,
        sign_ins: SignIns,
        grpc_port: int,
    ) -> None:
        """Binds the port at once. Raises `StartupError`."""
        self._api = api
        listener = bind(address, "--http")
        self.address = Address(address.host, listener.getsockname()[1])
        scheme = "https" if tls else "http"
        if not api.vault.public_url and is_local(str(self.address)):
            api.vault.public_url = f"{scheme}://{self.address}"
        if api.vault.public_url:  # Never from a request's `Host`, which its sender picks.
            api.auth.accept_audience(api.vault.public_url + PATH)
        origins = Origins(self.address, api.settings.public_url, scheme)
        self._mcp = McpEntrance(api, origins)
        console = ConsoleDoor(api, origins, sign_ins, GrpcListener(grpc_port, bool(tls)))
        probes = [Route("/healthz", self._live), Route("/readyz", self._ready)]
        self._pages = Starlette(
            routes=[
                *probes,
                metrics_route(api),
                *oauth_routes(api.vault),
                *self._mcp.metadata_routes(),
                *console.routes(),
            ]
        )
        self._servers = {listener: self._server(tls)}
        self._serving: list[asyncio.Task[None]] = []

    def also_listen(self, path: Path) -> None:
        """On a Unix socket, without TLS."""
        self._servers[socket.create_server(str(path), family=socket.AF_UNIX)] = self._server(None)

    def _server(self, tls: ListenerTls | None) -> _Server:
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            http=LimitedConnection,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            ws="none",
        )
        config.load()
        config.ssl = tls.context if tls else None
        return _Server(config)

    async def start(self) -> None:
        for listener, server in self._servers.items():
            self._serving.append(asyncio.create_task(server.serve([listener])))

    async def stop(self, grace: float) -> None:
        """Take no new requests, and give the running ones `grace` seconds."""
        deadline = time.monotonic() + grace
        for server in self._servers.values():
            server.config.timeout_graceful_shutdown = math.ceil(grace)
            server.should_exit = True
        self._mcp.drain()
        await asyncio.gather(*self._serving)
        # uvicorn cancels the requests that are left, and does not wait for them.
        left = [task for server in self._servers.values() for task in server.server_state.tasks]
        await asyncio.gather(*left, return_exceptions=True)
        await self._mcp.close(max(deadline - time.monotonic(), 0))
        for listener in self._servers:
            listener.close()

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._mcp if scope["path"].removesuffix("/") == MCP_PATH else self._pages
        await app(scope, receive, send)

    async def _live(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def _ready(self, _: Request) -> Response:
        if obstacle := self._api.readiness.obstacle():
            return PlainTextResponse(f"{obstacle}\n", 503)
        return PlainTextResponse("ok\n")
