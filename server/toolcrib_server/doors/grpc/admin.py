"""The RPCs for running a gateway."""

import dataclasses

from toolcrib.v1 import admin_pb2 as pb
from toolcrib_server.access.caller import Caller
from toolcrib_server.doors.grpc.paging import page
from toolcrib_server.services import Services


class AdminRpcs:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def add_user(self, caller: Caller, request: pb.AddUserRequest) -> pb.AddUserResponse:
        key = await self._services.users.add(caller, request.name, request.role)
        return pb.AddUserResponse(key=key)

    async def list_workers(
        self, caller: Caller, request: pb.ListWorkersRequest
    ) -> pb.ListWorkersResponse:
        found = await self._services.pool.describe(caller)
        workers, token = page(found, request, lambda w: pb.WorkerInfo(**dataclasses.asdict(w)))
        return pb.ListWorkersResponse(workers=workers, next_page_token=token)
