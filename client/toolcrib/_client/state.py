"""`crib.state`."""

from toolcrib._client.encoding import Arguments, settings_json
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
from toolcrib._protocol.models import RestoreResult
from toolcrib.v1 import gateway_pb2 as pb


def save(view: View, key: str) -> Operation[list[str]]:
    """Save this session's own configurations, without their secrets. Returns their names."""
    request = pb.SaveStateRequest(session_id=view.session_id, key=key)
    return (yield from send(view, request, pb.SaveStateResponse)).names[:]


def list_keys(view: View) -> Operation[list[str]]:
    """The keys that you have saved state under."""
    replies = yield from pages(view, pb.ListStatesRequest(), pb.ListStatesResponse)
    return [key for reply in replies for key in reply.keys]


def restore(view: View, key: str, secrets: Arguments = None) -> Operation[RestoreResult]:
    """Put saved configurations into this session, and say which secrets are needed again.

    `secrets` gives them by configuration: `{"shop": {"password": "..."}}`.
    """
    text = settings_json(secrets)
    request = pb.RestoreStateRequest(session_id=view.session_id, key=key, secrets_json=text)
    reply = yield from send(view, request, pb.RestoreStateResponse, SET_UP_TIMEOUT)
    result = RestoreResult(
        restored=reply.restored[:], failed={each.field: each.message for each in reply.failed}
    )
    for problem in reply.needed:
        name, _, setting = problem.field.partition(".")
        result.needed.setdefault(name, []).append(setting)
    return result


def clear(view: View, key: str) -> Operation[bool]:
    """Delete saved state. Returns whether there was any."""
    return (yield from send(view, pb.ClearStateRequest(key=key), pb.ClearStateResponse)).cleared


class State(Group):
    """Saving a session's configurations, and restoring them into another."""

    save = blocks(save)
    restore = blocks(restore)
    clear = blocks(clear)
    list = blocks(list_keys)


class AsyncState(AsyncGroup):
    """Saving a session's configurations, and restoring them into another."""

    save = awaits(save)
    restore = awaits(restore)
    clear = awaits(clear)
    list = awaits(list_keys)
