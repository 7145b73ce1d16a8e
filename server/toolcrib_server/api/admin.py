"""Running a gateway: workers, plugins, hosts, users and keys."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import asdict
from functools import partial

from toolcrib import ErrorCode, UnavailableError
from toolcrib.v1 import admin_pb2 as pb
from toolcrib_server.access.host_tokens import HostTokens
from toolcrib_server.access.users import Users
from toolcrib_server.api.paging import page, page_size
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.plugins import list_plugins, reload_plugins
from toolcrib_server.pool.pool import Pool


class AdminApi:
    def __init__(
        self,
        pool: Pool,
        hosts: Hosts,
        host_tokens: HostTokens,
        audit: AuditLog,
        reload: Callable[[], Awaitable[list[str]]],
    ) -> None:
        self._reload = reload
        self._pool = pool
        self._hosts = hosts
        self._host_tokens = host_tokens
        self._audit = audit

    @contextlib.contextmanager
    def _audited(self, caller: Caller, subject: str, detail: str) -> Iterator[None]:
        """For an order that takes effect at once, even if the wait for its end then fails."""
        note = partial(self._audit.note, caller, "admin", subject, detail=detail)
        try:
            yield
        except UnavailableError as error:
            note(outcome=error.reason)
            raise
        except asyncio.CancelledError:
            note(outcome=ErrorCode.CANCELLED)
            raise
        note()

    async def list_workers(
        self, caller: Caller, request: pb.ListWorkersRequest
    ) -> pb.ListWorkersResponse:
        found = await self._pool.describe(caller)
        workers, token = page(found, request, lambda w: pb.WorkerInfo(**dataclasses.asdict(w)))
        return pb.ListWorkersResponse(workers=workers, next_page_token=token)

    async def restart_worker(
        self, caller: Caller, request: pb.RestartWorkerRequest
    ) -> pb.RestartWorkerResponse:
        require_admin(caller, "restart workers")  # Before it says whether the worker exists.
        pool = self._pool
        spec, how = pool.spec_of(request.worker_id), " by force" if request.force else ""
        detail = f"restarted {spec.owner_name or 'the operator'}'s {spec.toolkit} worker{how}"
        with self._audited(caller, request.worker_id, detail):
            new = await pool.restart(caller, request.worker_id, force=request.force)
        return pb.RestartWorkerResponse(
            worker=pb.WorkerInfo(**dataclasses.asdict(new)) if new else None
        )

    async def get_worker_log(
        self, caller: Caller, request: pb.GetWorkerLogRequest
    ) -> pb.GetWorkerLogResponse:
        return pb.GetWorkerLogResponse(lines=self._pool.log_of(caller, request.worker_id))

    async def list_plugins(
        self, caller: Caller, request: pb.ListPluginsRequest
    ) -> pb.ListPluginsResponse:
        found = list_plugins(caller, self._hosts)
        plugins, token = page(found, request, lambda p: pb.PluginInfo(**dataclasses.asdict(p)))
        return pb.ListPluginsResponse(plugins=plugins, next_page_token=token)

    async def reload_plugins(
        self, caller: Caller, request: pb.ReloadPluginsRequest
    ) -> pb.ReloadPluginsResponse:
        detail = "reloaded the plugin" if request.plugin else "reloaded every plugin"
        with self._audited(caller, request.plugin or "*", detail):
            found = await reload_plugins(caller, self._hosts, request.plugin)
        plugins = [pb.PluginInfo(**dataclasses.asdict(plugin)) for plugin in found]
        return pb.ReloadPluginsResponse(plugins=plugins)

    async def reload_settings(
        self, caller: Caller, _: pb.ReloadSettingsRequest
    ) -> pb.ReloadSettingsResponse:
        require_admin(caller, "reload the settings")
        with self._audited(caller, "settings", "reloaded the settings"):
            # Shielded, so that a caller who goes away cannot leave it half done.
            return pb.ReloadSettingsResponse(need_restart=await asyncio.shield(self._reload()))

    async def list_hosts(
        self, caller: Caller, request: pb.ListHostsRequest
    ) -> pb.ListHostsResponse:
        require_admin(caller, "list worker hosts")
        found = self._hosts.describe()
        hosts, token = page(found, request, lambda h: pb.HostInfo(**dataclasses.asdict(h)))
        return pb.ListHostsResponse(hosts=hosts, next_page_token=token)

    async def add_host_token(
        self, caller: Caller, request: pb.AddHostTokenRequest
    ) -> pb.AddHostTokenResponse:
        tokens = self._host_tokens
        token = await tokens.add(caller, request.name, request.plugins, request.toolkits)
        detail = f"made a host token for {', '.join(request.plugins)}"
        self._audit.note(caller, "admin", request.name, detail=detail)
        return pb.AddHostTokenResponse(token=token)

    async def list_host_tokens(
        self, caller: Caller, request: pb.ListHostTokensRequest
    ) -> pb.ListHostTokensResponse:
        found = await self._host_tokens.describe(caller)
        tokens, token = page(found, request, lambda t: pb.HostToken(**dataclasses.asdict(t)))
        return pb.ListHostTokensResponse(tokens=tokens, next_page_token=token)

    async def revoke_host_token(
        self, caller: Caller, request: pb.RevokeHostTokenRequest
    ) -> pb.RevokeHostTokenResponse:
        await self._host_tokens.revoke(caller, request.name)
        self._audit.note(caller, "admin", request.name, detail="revoked the host token")
        return pb.RevokeHostTokenResponse()


class UserApi:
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
