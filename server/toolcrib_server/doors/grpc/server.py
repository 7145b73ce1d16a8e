"""The public gRPC listener."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from toolcrib._protocol.channel import LISTENER_OPTIONS
from toolcrib.v1 import admin_pb2, connections_pb2, gateway_pb2, library_pb2
from toolcrib_server.api.api import Api
from toolcrib_server.doors.admission import HEADER_SECONDS, max_connections
from toolcrib_server.doors.binding import bind_grpc
from toolcrib_server.doors.grpc.calls import CallRpcs
from toolcrib_server.doors.grpc.handlers import Context, add_service, parse
from toolcrib_server.doors.grpc.health import REFRESH_SECONDS, Health
from toolcrib_server.doors.grpc.writing import Writer
from toolcrib_server.doors.tls import ListenerTls
from toolcrib_server.identity.caller import Caller
from toolcrib_server.settings.model import Address
from toolcrib_server.tasks import Tasks

_GATEWAY = gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"]
_ADMIN = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
_LIBRARY = library_pb2.DESCRIPTOR.services_by_name["LibraryService"]
_CONNECTIONS = connections_pb2.DESCRIPTOR.services_by_name["ConnectionService"]
_REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
_OURS = [service.full_name for service in (_GATEWAY, _ADMIN, _LIBRARY, _CONNECTIONS)]
_LISTED = [*_OURS, health.SERVICE_NAME, _REFLECTION.full_name]


class GrpcDoor:
    def __init__(self, api: Api, address: Address, tls: ListenerTls | None) -> None:
        """Binds the port at once. Raises `StartupError`."""
        options, settings = list(LISTENER_OPTIONS), api.settings
        max_age = settings.limits.rebalance_seconds if settings.is_replica else None
        if seconds := settings.limits.connection_seconds:  # Running requests keep the old one.
            options.append(("grpc.max_connection_age_ms", int(max(seconds, 1) * 1000)))
        options.append(("grpc.server_handshake_timeout_ms", HEADER_SECONDS * 1000))
        options.append(("grpc.max_allowed_incoming_connections", max_connections()))
        # Or gRPC takes in megabytes of each request that nobody has asked to read yet.
        options += [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 256 * 1024)]
        self._server = server = grpc.aio.server(options=options)
        self._calls = CallRpcs(api, max_age)
        self._health = Health(api.readiness, _OURS)
        self._chores = Tasks()
        for service in (_GATEWAY, _ADMIN, _LIBRARY, _CONNECTIONS):
            add_service(server, service, api, self._calls)
        # The two versions of reflection are the same on the wire.
        for name in (_REFLECTION.full_name, "grpc.reflection.v1.ServerReflection"):
            add_service(server, _REFLECTION, api, _Reflection(), name=name)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)  # type: ignore[arg-type]
        self.address = bind_grpc(server, address, "--listen", tls)

    def also_listen(self, path: Path) -> None:
        """On a Unix socket, without TLS."""
        self._server.add_insecure_port(f"unix:{path}")

    async def start(self) -> None:
        self._chores.repeat(REFRESH_SECONDS, self._health.refresh)
        await self._server.start()

    async def stop(self, grace: float) -> None:
        """Take no new requests, and give the running ones `grace` seconds."""
        await self._chores.close()
        await self._health.refresh()
        self._calls.drain()
        await self._server.stop(grace)


class _Reflection:
    def __init__(self) -> None:
        self._servicer: Any = reflection.aio.ReflectionServicer(_LISTED)

    async def server_reflection_info(self, _: Caller, context: Context) -> None:
        async def requests() -> AsyncIterator[Any]:
            while (data := await context.read()) is not grpc.aio.EOF:
                yield parse(reflection_pb2.ServerReflectionRequest, data)

        async with Writer(context) as writer:
            async for response in self._servicer.ServerReflectionInfo(requests(), context):
                await writer.write(response)
