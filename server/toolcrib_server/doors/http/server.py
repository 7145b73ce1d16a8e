"""The HTTP listener."""

import asyncio
import contextlib
from collections.abc import Iterator

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from toolcrib._channel import is_local
from toolcrib_server.doors.binding import bind
from toolcrib_server.doors.http.oauth import oauth_routes
from toolcrib_server.services import Services
from toolcrib_server.settings.model import Address


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The gateway handles them, and stops its doors in order.


class HttpDoor:
    def __init__(self, services: Services, address: Address) -> None:
        """Binds the port at once. Raises `StartupError`."""
        self._services = services
        self._socket = bind(address, "--http")
        self.address = Address(address.host, self._socket.getsockname()[1])
        if not services.vault.public_url and is_local(str(self.address)):
            services.vault.public_url = f"http://{self.address}"
        probes = [Route("/healthz", self._live), Route("/readyz", self._ready)]
        app = Starlette(routes=[*probes, *oauth_routes(services.vault)])
        self._server = _Server(
            uvicorn.Config(app, log_config=None, access_log=False, server_header=False, ws="none")
        )
        self._serving: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._serving = asyncio.create_task(self._server.serve([self._socket]))

    async def stop(self, grace: float) -> None:
        self._server.config.timeout_graceful_shutdown = int(grace)
        self._server.should_exit = True
        if self._serving:
            await self._serving
        self._socket.close()

    async def _live(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def _ready(self, _: Request) -> Response:
        if not self._services.hosts.attached:
            return PlainTextResponse("no worker host is attached\n", 503)
        return PlainTextResponse("ok\n")
