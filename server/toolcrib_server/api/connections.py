"""Operations on users' connections to providers."""

from toolcrib import ConnectionInfo
from toolcrib.v1 import connections_pb2 as pb
from toolcrib_server.api.paging import page
from toolcrib_server.identity.caller import Caller
from toolcrib_server.vault.vault import Vault


def _encode(info: ConnectionInfo) -> pb.Connection:
    return pb.Connection(**vars(info))


class ConnectionApi:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    async def list_connections(
        self, caller: Caller, request: pb.ListConnectionsRequest
    ) -> pb.ListConnectionsResponse:
        connections, token = page(await self._vault.connections(caller), request, _encode)
        return pb.ListConnectionsResponse(connections=connections, next_page_token=token)

    async def start_connection(
        self, caller: Caller, request: pb.StartConnectionRequest
    ) -> pb.StartConnectionResponse:
        return pb.StartConnectionResponse(**vars(await self._vault.start(caller, request.provider)))

    async def wait_for_connection(
        self, caller: Caller, request: pb.WaitForConnectionRequest
    ) -> pb.WaitForConnectionResponse:
        info = await self._vault.wait(caller, request.id, request.timeout_ms / 1000)
        return pb.WaitForConnectionResponse(connection=_encode(info) if info else None)

    async def store_api_key(
        self, caller: Caller, request: pb.StoreApiKeyRequest
    ) -> pb.StoreApiKeyResponse:
        info = await self._vault.set_api_key(caller, request.provider, request.api_key)
        return pb.StoreApiKeyResponse(connection=_encode(info))

    async def disconnect(
        self, caller: Caller, request: pb.DisconnectRequest
    ) -> pb.DisconnectResponse:
        return pb.DisconnectResponse(**vars(await self._vault.disconnect(caller, request.provider)))
