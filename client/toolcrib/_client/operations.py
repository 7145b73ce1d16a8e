"""What a client can ask, apart from calling a tool.

The shells turn these into methods, so the docstrings and signatures here are the public ones.
"""

from collections.abc import Iterable, Mapping, MutableSequence
from contextlib import suppress
from typing import Any, TypeVar

import grpc

from toolcrib import _json, _wire
from toolcrib._client.calls import Arguments, milliseconds, to_json
from toolcrib._client.rpc import Operation, View, once, pages, send
from toolcrib._errors import InvalidRequestError, NotFoundError, SessionExpiredError
from toolcrib._models import (
    ConfigureResult,
    HostInfo,
    HostToken,
    Problem,
    Scope,
    ToolDefinition,
    ToolkitDefinition,
    WorkerInfo,
)
from toolcrib._suggest import did_you_mean, quote
from toolcrib.v1 import admin_pb2
from toolcrib.v1 import gateway_pb2 as pb

T = TypeVar("T", WorkerInfo, HostInfo, HostToken)

_SET_UP_TIMEOUT = 300.0
"""Seconds to wait for an RPC that starts workers, which the gateway limits more tightly itself."""

_UPKEEP_TIMEOUT = 5.0
"""Seconds to wait for a session to be kept or closed."""

_ENTRY_KEYS = ("toolkit", "config", "name", "use", "tools")


def _words(words: Iterable[str] | None) -> list[str]:
    return [words] if isinstance(words, str) else list(words or ())


# Toolkits


def _remember(view: View, toolkit: ToolkitDefinition) -> ToolkitDefinition:
    for name in filter(None, (toolkit.name, toolkit.alias)):
        view.link.toolkits[name] = toolkit
    return toolkit


def list_toolkits(
    view: View, filter_tags: Iterable[str] | None = None, category: str | None = None
) -> Operation[list[ToolkitDefinition]]:
    """The toolkits that you may use: all, or those with any of these tags and of this category."""
    request = pb.ListToolkitsRequest(
        session_id=view.session_id, filter_tags=_words(filter_tags), category=category or ""
    )
    replies = yield from pages(view, request, pb.ListToolkitsResponse)
    return [_remember(view, _wire.decode_toolkit(one)) for r in replies for one in r.toolkits]


def _fetch_toolkit(view: View, toolkit: str) -> Operation[ToolkitDefinition]:
    request = pb.GetToolkitRequest(session_id=view.session_id, toolkit=toolkit)
    reply = yield from send(view, request, pb.GetToolkitResponse)
    return _remember(view, _wire.decode_toolkit(reply.toolkit))


def get_toolkit(view: View, toolkit: str) -> Operation[ToolkitDefinition | None]:
    """The toolkit with this name or alias, or None."""
    try:
        return (yield from _fetch_toolkit(view, toolkit))
    except SessionExpiredError:
        raise
    except NotFoundError:
        return None


def validate(
    view: View, toolkit: str, config: Arguments = None, *, admin: bool = True
) -> Operation[list[Problem]]:
    """What the toolkit's schema finds wrong with these settings. Empty if nothing.

    The settings stay in this process, and once `list` or `get` has seen the toolkit nothing is sent
    at all. With `admin=False`, settings that only an admin may give are problems too.
    """
    from toolcrib._settings import check_settings  # Loads the schema validator.

    known = view.link.toolkits.get(toolkit) or (yield from _fetch_toolkit(view, toolkit))
    try:
        return check_settings(known.schema_json, to_json(config), admin=admin)
    except _json.JsonError as error:
        return [_unusable(error)]


def _unusable(error: _json.JsonError) -> Problem:
    return Problem("", f"The settings are not usable JSON: {error}.")


def _configure(
    view: View, toolkit: str, config: Arguments, name: str | None, scope: Scope | None, ensure: bool
) -> Operation[ConfigureResult]:
    if scope is not None and scope not in _wire.SCOPES.number:
        known = ", ".join(_wire.SCOPES.number)
        raise InvalidRequestError(f"There is no scope {quote(scope)}. Use one of: {known}.")
    try:
        config_json = to_json(config)
    except _json.JsonError as error:
        problem = _unusable(error)
        return ConfigureResult(
            status="error",
            message=problem.message,
            name=name or toolkit,
            scope=scope or ("session" if view.session_id else "user"),
            problems=[problem],
        )
    request = pb.ConfigureToolkitRequest(
        toolkit=toolkit,
        config_json=config_json,
        session_id=view.session_id,
        name=name or "",
        ensure=ensure,
    )
    if scope is not None:
        request.scope = _wire.SCOPES.number[scope]
    reply = yield from send(view, request, pb.ConfigureToolkitResponse, _SET_UP_TIMEOUT)
    return _wire.decode_configure_result(reply)


def configure(
    view: View,
    toolkit: str,
    config: Arguments = None,
    *,
    name: str | None = None,
    scope: Scope | None = None,
) -> Operation[ConfigureResult]:
    """Try these settings in a worker and, if they work, keep them.

    `name` starts the tools' paths, and is the toolkit's by default. `scope` is the session's by
    default, or the user's for a client without a session.
    """
    return _configure(view, toolkit, config, name, scope, ensure=False)


def ensure(
    view: View,
    toolkit: str,
    config: Arguments = None,
    *,
    name: str | None = None,
    scope: Scope | None = None,
) -> Operation[ConfigureResult]:
    """Like `configure`, but does nothing if the keys given already have these values."""
    return _configure(view, toolkit, config, name, scope, ensure=True)


# Tools


def list_tools(
    view: View, tags: Iterable[str] | None = None, query: str | None = None
) -> Operation[list[ToolDefinition]]:
    """The tools in view: all, or those with any of these tags that match these words."""
    request = pb.ListToolsRequest(session_id=view.session_id, tags=_words(tags), query=query or "")
    replies = yield from pages(view, request, pb.ListToolsResponse)
    return [_wire.decode_tool(tool) for reply in replies for tool in reply.tools]


def greet(view: View) -> Operation[None]:
    """Make sure that the gateway answers and takes the key."""
    yield from send(view, pb.ListToolkitsRequest(page_size=1), pb.ListToolkitsResponse)


# Sessions


def session_request(
    toolkits: Iterable[Mapping[str, Any]] | None = None,
    inherit: bool = True,
    idle_timeout: float | None = None,
) -> pb.OpenSessionRequest:
    return pb.OpenSessionRequest(
        toolkits=[_entry(f"toolkits[{at}]", entry) for at, entry in enumerate(toolkits or ())],
        isolated=not inherit,
        idle_timeout_ms=milliseconds(idle_timeout, "idle timeout"),
    )


def _entry(where: str, entry: object) -> pb.SessionToolkit:
    if not isinstance(entry, Mapping):
        raise InvalidRequestError(
            f'{where} must be a mapping, such as {{"toolkit": "postgres", "config": {{...}}}}.'
        )
    for key in map(str, entry):
        # A misspelt "tools" must not quietly leave every tool in.
        if key not in _ENTRY_KEYS:
            hint = did_you_mean(key, _ENTRY_KEYS) or f" Known: {', '.join(_ENTRY_KEYS)}."
            raise InvalidRequestError(f"{where} has the unknown key {quote(key)}.{hint}")
    for key in ("toolkit", "name", "use"):
        if not isinstance(entry.get(key) or "", str):
            raise InvalidRequestError(f"{where}: {key} must be a string.")
    tools = _words(entry.get("tools"))
    if not tools and entry.get("tools") is not None:
        # On the wire, an empty list means every tool.
        raise InvalidRequestError(f"{where} picks no tools. Name some, or leave the entry out.")
    try:
        config_json = to_json(entry.get("config"))
    except _json.JsonError as error:
        raise InvalidRequestError(f"{where}: {_unusable(error)}") from None
    return pb.SessionToolkit(
        toolkit=entry.get("toolkit") or "",
        config_json=config_json,
        name=entry.get("name") or "",
        use=entry.get("use") or "",
        tools=tools,
    )


def open_session(view: View, request: pb.OpenSessionRequest, parent_id: str) -> Operation[None]:
    request.parent_session_id = parent_id
    reply = yield from send(view, request, pb.OpenSessionResponse, _SET_UP_TIMEOUT)
    view.session_id, view.idle_timeout = reply.session_id, reply.idle_timeout_ms / 1000
    view.ready = True


def keep_alive(view: View) -> Operation[None]:
    """A failure is left for the session's next use to report, where somebody can act on it."""
    request = pb.KeepSessionAliveRequest(session_id=view.session_id)
    with suppress(grpc.RpcError):
        yield once(request, pb.KeepSessionAliveResponse, _UPKEEP_TIMEOUT)


def close_session(view: View) -> Operation[None]:
    """Never fails: a session that cannot be closed expires."""
    was_open = view.ready and view.session_id
    view.ready, view.closed = False, True
    if was_open:
        request = pb.CloseSessionRequest(session_id=view.session_id)
        with suppress(grpc.RpcError):
            yield once(request, pb.CloseSessionResponse, _UPKEEP_TIMEOUT)


# Administration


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
    reply = yield from send(view, request, admin_pb2.RestartWorkerResponse, _SET_UP_TIMEOUT)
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
        name=name, plugins=_words(plugins), toolkits=_words(toolkits)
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
