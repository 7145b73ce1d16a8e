"""`crib.admin`."""

from collections.abc import Iterable, MutableSequence
from typing import Any, TypeVar

from toolcrib._client.groups import AsyncGroup, Group, awaits, blocks
from toolcrib._client.operations import SET_UP_TIMEOUT, listed
from toolcrib._client.rpc import Operation, View, pages, send
from toolcrib._models import (
    HostInfo,
    HostToken,
    PluginInfo,
    WorkerInfo,
)
from toolcrib.v1 import admin_pb2

T = TypeVar("T", WorkerInfo, HostInfo, HostToken)


def _model(kind: type[T], message: Any) -> T:
    """For a message whose fields are the model's."""
    given = ((name, getattr(message, name)) for name in kind.__dataclass_fields__)
    fields: dict[str, Any] = {n: list(v) if isinstance(v, MutableSequence) else v for n, v in given}
    return kind(**fields)


def add_user(view: View, name: str, role: str) -> Operation[str]:
    """Make a user, and return their key. The gateway cannot show it again."""
    request = admin_pb2.AddUserRequest(name=name, role=role)
    return (yield from send(view, request, admin_pb2.AddUserResponse)).key


def list_workers(view: View) -> Operation[list[WorkerInfo]]:
    """The live workers: everyone's for an admin, otherwise your own."""
    replies = yield from pages(view, admin_pb2.ListWorkersRequest(), admin_pb2.ListWorkersResponse)
    return [_model(WorkerInfo, worker) for reply in replies for worker in reply.workers]


def restart_worker(
    view: View, worker_id: str, *, force: bool = False
) -> Operation[WorkerInfo | None]:
    """Replace a worker, and return the new one; None if the old one was already draining.

    Its running calls finish, unless `force` is true.
    """
    request = admin_pb2.RestartWorkerRequest(worker_id=worker_id, force=force)
    reply = yield from send(view, request, admin_pb2.RestartWorkerResponse, SET_UP_TIMEOUT)
    return _model(WorkerInfo, reply.worker) if reply.HasField("worker") else None


def worker_log(view: View, worker_id: str) -> Operation[list[str]]:
    """The last lines that a worker printed, with its secrets removed."""
    request = admin_pb2.GetWorkerLogRequest(worker_id=worker_id)
    return list((yield from send(view, request, admin_pb2.GetWorkerLogResponse)).lines)


def list_hosts(view: View) -> Operation[list[HostInfo]]:
    """The worker hosts that are attached."""
    replies = yield from pages(view, admin_pb2.ListHostsRequest(), admin_pb2.ListHostsResponse)
    return [_model(HostInfo, host) for reply in replies for host in reply.hosts]


def add_host_token(
    view: View, name: str, plugins: Iterable[str], toolkits: Iterable[str] | None = None
) -> Operation[str]:
    """Make a token for remote hosts, and return it. The gateway cannot show it again.

    They may register only these plugins, under these toolkit names and aliases, which are by
    default the plugins' names.
    """
    request = admin_pb2.AddHostTokenRequest(
        name=name, plugins=listed(plugins), toolkits=listed(toolkits)
    )
    return (yield from send(view, request, admin_pb2.AddHostTokenResponse)).token


def list_host_tokens(view: View) -> Operation[list[HostToken]]:
    """The tokens that `add_host_token` made, without their secrets."""
    request = admin_pb2.ListHostTokensRequest()
    replies = yield from pages(view, request, admin_pb2.ListHostTokensResponse)
    return [_model(HostToken, token) for reply in replies for token in reply.tokens]


def revoke_host_token(view: View, name: str) -> Operation[None]:
    """Delete a token, and cut off its hosts and their workers."""
    request = admin_pb2.RevokeHostTokenRequest(name=name)
    yield from send(view, request, admin_pb2.RevokeHostTokenResponse)


def _plugin(plugin: admin_pb2.PluginInfo) -> PluginInfo:
    fields = {name: getattr(plugin, name) for name in PluginInfo.__dataclass_fields__}
    fields["toolkits"] = plugin.toolkits[:]
    return PluginInfo(**fields)


def list_plugins(view: View) -> Operation[list[PluginInfo]]:
    """Every plugin that a host found, with its toolkits or the reason why it has none."""
    replies = yield from pages(view, admin_pb2.ListPluginsRequest(), admin_pb2.ListPluginsResponse)
    return [_plugin(plugin) for reply in replies for plugin in reply.plugins]


def reload_plugins(view: View, name: str | None = None) -> Operation[list[PluginInfo]]:
    """Load one plugin's code again, or find and load all. Running calls finish on the old code."""
    request = admin_pb2.ReloadPluginsRequest(plugin=name or "")
    reply = yield from send(view, request, admin_pb2.ReloadPluginsResponse, SET_UP_TIMEOUT)
    return [_plugin(plugin) for plugin in reply.plugins]


class Admin(Group):
    """Running the gateway."""

    add_user = blocks(add_user)
    workers = blocks(list_workers)
    restart_worker = blocks(restart_worker)
    worker_log = blocks(worker_log)
    plugins = blocks(list_plugins)
    reload_plugins = blocks(reload_plugins)
    hosts = blocks(list_hosts)
    add_host_token = blocks(add_host_token)
    host_tokens = blocks(list_host_tokens)
    revoke_host_token = blocks(revoke_host_token)


class AsyncAdmin(AsyncGroup):
    """Running the gateway."""

    add_user = awaits(add_user)
    workers = awaits(list_workers)
    restart_worker = awaits(restart_worker)
    worker_log = awaits(worker_log)
    plugins = awaits(list_plugins)
    reload_plugins = awaits(reload_plugins)
    hosts = awaits(list_hosts)
    add_host_token = awaits(add_host_token)
    host_tokens = awaits(list_host_tokens)
    revoke_host_token = awaits(revoke_host_token)
