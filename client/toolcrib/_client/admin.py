"""`crib.admin`."""

from collections.abc import Iterable

from toolcrib._client.encoding import listed
from toolcrib._client.link import View
from toolcrib._client.rpc import (
    SET_UP_TIMEOUT,
    AsyncGroup,
    Group,
    Operation,
    as_model,
    awaits,
    blocks,
    pages,
    send,
)
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.models import (
    HostInfo,
    HostTokenInfo,
    PluginInfo,
    WorkerInfo,
)
from toolcrib._protocol.oversight import KeyInfo, UserInfo
from toolcrib.v1 import admin_pb2


def _lifetime(seconds: float | None) -> int:
    if seconds is not None and not 0.001 <= seconds < 1e12:
        raise InvalidRequestError("expires_in takes seconds, from 0.001 to 30,000 years.")
    return int((seconds or 0) * 1000)


def add_user(
    view: View, name: str, role: str, *, expires_in: float | None = None
) -> Operation[str]:
    """Make a user, and return their key, which works for `expires_in` seconds or for ever."""
    request = admin_pb2.AddUserRequest(name=name, role=role, expires_in_ms=_lifetime(expires_in))
    return (yield from send(view, request, admin_pb2.AddUserResponse)).key


def list_users(view: View) -> Operation[list[UserInfo]]:
    """Every user, or for a backend its own end users."""
    replies = yield from pages(view, admin_pb2.ListUsersRequest(), admin_pb2.ListUsersResponse)
    return [as_model(UserInfo, user) for reply in replies for user in reply.users]


def set_role(view: View, name: str, role: str) -> Operation[None]:
    """Give a user another role."""
    request = admin_pb2.SetUserRoleRequest(name=name, role=role)
    yield from send(view, request, admin_pb2.SetUserRoleResponse)


def delete_user(view: View, name: str) -> Operation[None]:
    """Delete a user with their secrets, storage, recordings and workers. Audit rows stay."""
    yield from send(view, admin_pb2.DeleteUserRequest(name=name), admin_pb2.DeleteUserResponse)


def add_key(view: View, user: str, *, expires_in: float | None = None) -> Operation[str]:
    """Make one more key for a user."""
    request = admin_pb2.AddKeyRequest(user=user, expires_in_ms=_lifetime(expires_in))
    return (yield from send(view, request, admin_pb2.AddKeyResponse)).key


def list_keys(view: View, user: str) -> Operation[list[KeyInfo]]:
    """A user's keys, without their secrets."""
    reply = yield from send(view, admin_pb2.ListKeysRequest(user=user), admin_pb2.ListKeysResponse)
    return [as_model(KeyInfo, key) for key in reply.keys]


def revoke_keys(view: View, user: str, key_id: str | None = None) -> Operation[int]:
    """Revoke one of a user's keys, or all. Returns how many."""
    if key_id == "":  # On the wire, no id means every key.
        raise InvalidRequestError("A key's id cannot be empty. Leave it out to revoke all.")
    request = admin_pb2.RevokeKeysRequest(user=user, key_id=key_id or "")
    return (yield from send(view, request, admin_pb2.RevokeKeysResponse)).revoked


def list_workers(view: View) -> Operation[list[WorkerInfo]]:
    """The live workers: everyone's for an admin, otherwise your own."""
    replies = yield from pages(view, admin_pb2.ListWorkersRequest(), admin_pb2.ListWorkersResponse)
    return [as_model(WorkerInfo, worker) for reply in replies for worker in reply.workers]


def restart_worker(
    view: View, worker_id: str, *, force: bool = False
) -> Operation[WorkerInfo | None]:
    """Replace a worker, and return the new one; None if the old one was already draining.

    Its running calls finish, unless `force` is true.
    """
    request = admin_pb2.RestartWorkerRequest(worker_id=worker_id, force=force)
    reply = yield from send(view, request, admin_pb2.RestartWorkerResponse, SET_UP_TIMEOUT)
    return as_model(WorkerInfo, reply.worker) if reply.HasField("worker") else None


def worker_log(view: View, worker_id: str) -> Operation[list[str]]:
    """The last lines that a worker printed, with its secrets removed."""
    request = admin_pb2.GetWorkerLogRequest(worker_id=worker_id)
    return list((yield from send(view, request, admin_pb2.GetWorkerLogResponse)).lines)


def list_hosts(view: View) -> Operation[list[HostInfo]]:
    """The worker hosts that are attached."""
    replies = yield from pages(view, admin_pb2.ListHostsRequest(), admin_pb2.ListHostsResponse)
    return [as_model(HostInfo, host) for reply in replies for host in reply.hosts]


def add_host_token(
    view: View, name: str, plugins: Iterable[str], *, toolkits: Iterable[str] | None = None
) -> Operation[str]:
    """Make a token for remote hosts, and return it. The gateway cannot show it again.

    They may register only these plugins, under these toolkit names and aliases, which are by
    default the plugins' names.
    """
    request = admin_pb2.AddHostTokenRequest(
        name=name, plugins=listed(plugins), toolkits=listed(toolkits)
    )
    return (yield from send(view, request, admin_pb2.AddHostTokenResponse)).token


def list_host_tokens(view: View) -> Operation[list[HostTokenInfo]]:
    """The tokens that `add_host_token` made, without their secrets."""
    request = admin_pb2.ListHostTokensRequest()
    replies = yield from pages(view, request, admin_pb2.ListHostTokensResponse)
    return [as_model(HostTokenInfo, token) for reply in replies for token in reply.tokens]


def revoke_host_token(view: View, name: str) -> Operation[None]:
    """Delete a token, and cut off its hosts and their workers."""
    request = admin_pb2.RevokeHostTokenRequest(name=name)
    yield from send(view, request, admin_pb2.RevokeHostTokenResponse)


def list_plugins(view: View) -> Operation[list[PluginInfo]]:
    """Every plugin that a host found, with its toolkits or the reason why it has none."""
    replies = yield from pages(view, admin_pb2.ListPluginsRequest(), admin_pb2.ListPluginsResponse)
    return [as_model(PluginInfo, plugin) for reply in replies for plugin in reply.plugins]


def reload(view: View) -> Operation[list[str]]:
    """Apply toolcrib.yaml again. Returns the changed sections that only a restart applies."""
    request = admin_pb2.ReloadSettingsRequest()
    reply = yield from send(view, request, admin_pb2.ReloadSettingsResponse, SET_UP_TIMEOUT)
    return list(reply.need_restart)


def reload_plugins(view: View, name: str | None = None) -> Operation[list[PluginInfo]]:
    """Load one plugin's code again, or find and load all. Running calls finish on the old code."""
    request = admin_pb2.ReloadPluginsRequest(plugin=name or "")
    reply = yield from send(view, request, admin_pb2.ReloadPluginsResponse, SET_UP_TIMEOUT)
    return [as_model(PluginInfo, plugin) for plugin in reply.plugins]


class Admin(Group):
    """Running the gateway."""

    add_user = blocks(add_user)
    users = blocks(list_users)
    set_role = blocks(set_role)
    delete_user = blocks(delete_user)
    add_key = blocks(add_key)
    keys = blocks(list_keys)
    revoke_keys = blocks(revoke_keys)
    workers = blocks(list_workers)
    restart_worker = blocks(restart_worker)
    worker_log = blocks(worker_log)
    plugins = blocks(list_plugins)
    reload = blocks(reload)
    reload_plugins = blocks(reload_plugins)
    hosts = blocks(list_hosts)
    add_host_token = blocks(add_host_token)
    host_tokens = blocks(list_host_tokens)
    revoke_host_token = blocks(revoke_host_token)


class AsyncAdmin(AsyncGroup):
    """Running the gateway."""

    add_user = awaits(add_user)
    users = awaits(list_users)
    set_role = awaits(set_role)
    delete_user = awaits(delete_user)
    add_key = awaits(add_key)
    keys = awaits(list_keys)
    revoke_keys = awaits(revoke_keys)
    workers = awaits(list_workers)
    restart_worker = awaits(restart_worker)
    worker_log = awaits(worker_log)
    plugins = awaits(list_plugins)
    reload = awaits(reload)
    reload_plugins = awaits(reload_plugins)
    hosts = awaits(list_hosts)
    add_host_token = awaits(add_host_token)
    host_tokens = awaits(list_host_tokens)
    revoke_host_token = awaits(revoke_host_token)
