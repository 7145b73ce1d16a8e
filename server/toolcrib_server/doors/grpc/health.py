"""gRPC's health service, which says what `/readyz` does."""

from collections.abc import Sequence
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse

from toolcrib_server.api.readiness import Readiness

REFRESH_SECONDS = 0.25
"""For those who watch. A store's lease runs out without any event."""


class Health:
    def __init__(self, readiness: Readiness, api: Sequence[str]) -> None:
        self._readiness = readiness
        self._api = ["", *api]
        self._servicer: Any = health.aio.HealthServicer()
        self._ready: bool | None = None

    async def refresh(self) -> None:
        ready = not self._readiness.obstacle()
        if ready != self._ready:
            self._ready = ready
            status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
            for service in self._api:
                await self._servicer.set(service, status)

    async def Check(self, request: Any, context: Any) -> Any:
        await self.refresh()
        return await self._servicer.Check(request, context)

    async def List(self, _: Any, context: Any) -> None:
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Use Check or Watch.")

    async def Watch(self, request: Any, context: Any) -> None:
        await self.refresh()
        await self._servicer.Watch(request, context)
