"""`crib.toolkits`."""

from collections.abc import Iterable

from toolcrib._client.encoding import Arguments, listed, settings_json, to_json, unusable
from toolcrib._client.link import View
from toolcrib._client.rpc import (
    SET_UP_TIMEOUT,
    AsyncGroup,
    Group,
    Operation,
    awaits,
    blocks,
    pages,
    send,
)
from toolcrib._formats import json_text
from toolcrib._protocol import wire
from toolcrib._protocol.errors import NotFoundError, SessionExpiredError
from toolcrib._protocol.models import (
    ConfigurationInfo,
    ConfigureResult,
    Problem,
    Scope,
    ToolkitDefinition,
)
from toolcrib.v1 import gateway_pb2 as pb


def _remember(view: View, toolkit: ToolkitDefinition) -> ToolkitDefinition:
    for name in filter(None, (toolkit.name, toolkit.alias)):
        view.link.toolkits[name] = toolkit
    return toolkit


def list_toolkits(
    view: View, *, filter_tags: Iterable[str] | None = None, category: str | None = None
) -> Operation[list[ToolkitDefinition]]:
    """The toolkits that you may use: all, or those with any of these tags and of this category."""
    request = pb.ListToolkitsRequest(
        session_id=view.session_id, filter_tags=listed(filter_tags), category=category or ""
    )
    replies = yield from pages(view, request, pb.ListToolkitsResponse)
    return [_remember(view, wire.decode_toolkit(one)) for r in replies for one in r.toolkits]


def _fetch_toolkit(view: View, toolkit: str) -> Operation[ToolkitDefinition]:
    request = pb.GetToolkitRequest(session_id=view.session_id, toolkit=toolkit)
    reply = yield from send(view, request, pb.GetToolkitResponse)
    return _remember(view, wire.decode_toolkit(reply.toolkit))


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
    from toolcrib._formats.settings import check_settings  # Loads the schema validator.

    known = view.link.toolkits.get(toolkit) or (yield from _fetch_toolkit(view, toolkit))
    try:
        return check_settings(known.schema_json, to_json(config), admin=admin)
    except json_text.JsonError as error:
        return [Problem("", unusable(error))]


def _configure(
    view: View, toolkit: str, config: Arguments, name: str | None, scope: Scope | None, ensure: bool
) -> Operation[ConfigureResult]:
    where = wire.encode_scope(scope)
    try:
        config_json = to_json(config)
    except json_text.JsonError as error:
        problem = Problem("", unusable(error))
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
        scope=where,
        ensure=ensure,
    )
    reply = yield from send(view, request, pb.ConfigureToolkitResponse, SET_UP_TIMEOUT)
    return wire.decode_configure_result(reply)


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


def configurations(view: View) -> Operation[list[ConfigurationInfo]]:
    """The configurations in view, without their secrets."""
    request = pb.ListConfigurationsRequest(session_id=view.session_id)
    replies = yield from pages(view, request, pb.ListConfigurationsResponse)
    return [wire.decode_configuration(one) for r in replies for one in r.configurations]


def _update(
    view: View, name: str, changes: Arguments, enabled: bool | None
) -> Operation[ConfigureResult]:
    request = pb.UpdateConfigurationRequest(
        session_id=view.session_id, name=name, changes_json=settings_json(changes), enabled=enabled
    )
    reply = yield from send(view, request, pb.UpdateConfigurationResponse, SET_UP_TIMEOUT)
    return wire.decode_configure_result(reply.outcome)


def edit(view: View, name: str, changes: Arguments) -> Operation[ConfigureResult]:
    """Change some settings of a configuration and keep the rest, secrets too. None removes one."""
    return _update(view, name, changes, None)


def enable(view: View, name: str) -> Operation[ConfigureResult]:
    """Switch a configuration on again."""
    return _update(view, name, None, True)


def disable(view: View, name: str) -> Operation[ConfigureResult]:
    """Switch a configuration off and stop its worker. Its settings are kept."""
    return _update(view, name, None, False)


def refresh(view: View, name: str) -> Operation[ConfigureResult]:
    """Set a configuration up again, so that a source reads its upstream's tools afresh."""
    request = pb.RefreshConfigurationRequest(session_id=view.session_id, name=name)
    reply = yield from send(view, request, pb.RefreshConfigurationResponse, SET_UP_TIMEOUT)
    return wire.decode_configure_result(reply.outcome)


def unconfigure(view: View, name: str) -> Operation[bool]:
    """Remove a configuration, its secrets and its worker. Returns whether there was one."""
    request = pb.RemoveConfigurationRequest(session_id=view.session_id, name=name)
    return (yield from send(view, request, pb.RemoveConfigurationResponse)).removed


class Toolkits(Group):
    """Finding and configuring toolkits."""

    list = blocks(list_toolkits)
    get = blocks(get_toolkit)
    configure = blocks(configure)
    ensure = blocks(ensure)
    validate = blocks(validate)
    configurations = blocks(configurations)
    edit = blocks(edit)
    enable = blocks(enable)
    disable = blocks(disable)
    refresh = blocks(refresh)
    unconfigure = blocks(unconfigure)


class AsyncToolkits(AsyncGroup):
    """Finding and configuring toolkits."""

    list = awaits(list_toolkits)
    get = awaits(get_toolkit)
    configure = awaits(configure)
    ensure = awaits(ensure)
    validate = awaits(validate)
    configurations = awaits(configurations)
    edit = awaits(edit)
    enable = awaits(enable)
    disable = awaits(disable)
    refresh = awaits(refresh)
    unconfigure = awaits(unconfigure)
