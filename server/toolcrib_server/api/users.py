"""The RPCs for users and their keys."""

from dataclasses import asdict

from toolcrib.v1 import admin_pb2 as pb
from toolcrib_server.access.users import Users
from toolcrib_server.api.paging import page_size
from toolcrib_server.identity.caller import Caller


class UserRpcs:
    def __init__(self, users: Users) -> None:
        self._users = users

    async def add_user(self, caller: Caller, request: pb.AddUserRequest) -> pb.AddUserResponse:
        key = await self._users.add(
            caller, request.name, request.role, request.expires_in_ms / 1000
        )
        return pb.AddUserResponse(key=key)

    async def list_users(
        self, caller: Caller, request: pb.ListUsersRequest
    ) -> pb.ListUsersResponse:
        size = page_size(request)
        found = await self._users.page(caller, request.page_token, size + 1)
        return pb.ListUsersResponse(
            users=[pb.UserInfo(**asdict(user)) for user in found[:size]],
            next_page_token=found[size - 1].name if len(found) > size else "",
        )

    async def set_user_role(
        self, caller: Caller, request: pb.SetUserRoleRequest
    ) -> pb.SetUserRoleResponse:
        await self._users.set_role(caller, request.name, request.role)
        return pb.SetUserRoleResponse()

    async def delete_user(
        self, caller: Caller, request: pb.DeleteUserRequest
    ) -> pb.DeleteUserResponse:
        await self._users.delete(caller, request.name)
        return pb.DeleteUserResponse()

    async def add_key(self, caller: Caller, request: pb.AddKeyRequest) -> pb.AddKeyResponse:
        key = await self._users.add_key(caller, request.user, request.expires_in_ms / 1000)
        return pb.AddKeyResponse(key=key)

    async def list_keys(self, caller: Caller, request: pb.ListKeysRequest) -> pb.ListKeysResponse:
        found = await self._users.keys_of(caller, request.user)
        return pb.ListKeysResponse(keys=[pb.KeyInfo(**asdict(key)) for key in found])

    async def revoke_keys(
        self, caller: Caller, request: pb.RevokeKeysRequest
    ) -> pb.RevokeKeysResponse:
        return pb.RevokeKeysResponse(
            revoked=await self._users.revoke(caller, request.user, request.key_id)
        )
