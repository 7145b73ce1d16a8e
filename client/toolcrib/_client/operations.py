"""Listing tools, and opening and closing sessions.

The shells turn these into methods, so the docstrings and signatures here are the public ones.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import grpc

from toolcrib import _json, _wire
from toolcrib._client.calls import milliseconds, to_json
from toolcrib._client.rpc import Operation, View, once, pages, send
from toolcrib._errors import InvalidRequestError
from toolcrib._models import (
    Problem,
    ToolDefinition,
)
from toolcrib._suggest import did_you_mean, quote
from toolcrib.v1 import gateway_pb2 as pb

SET_UP_TIMEOUT = 300.0
"""Seconds to wait for an RPC that starts workers, which the gateway limits more tightly itself."""

_UPKEEP_TIMEOUT = 5.0
"""Seconds to wait for a session to be kept or closed."""

_ENTRY_KEYS = ("toolkit", "config", "name", "use", "tools")


def listed(words: Iterable[str] | None) -> list[str]:
    return [words] if isinstance(words, str) else list(words or ())


def unusable(error: _json.JsonError) -> Problem:
    return Problem("", f"The settings are not usable JSON: {error}.")


# Tools


def list_tools(
    view: View,
    tags: Iterable[str] | None = None,
    query: str | None = None,
    *,
    include_deferred: bool = False,
) -> Operation[list[ToolDefinition]]:
    """The tools in view: all, or those with any of these tags.

    A `query` gives the 100 that best match its words, best first, and searches deferred tools too.
    """
    request = pb.ListToolsRequest(
        session_id=view.session_id,
        tags=listed(tags),
        query=query or "",
        include_deferred=include_deferred,
    )
    replies = yield from pages(view, request, pb.ListToolsResponse)
    return [_wire.decode_tool(tool) for reply in replies for tool in reply.tools]


def greet(view: View) -> Operation[None]:
    """Make sure that the gateway answers and takes the key."""
    request = pb.ListToolkitsRequest(page_size=1)
    yield from send(view, request, pb.ListToolkitsResponse, repeatable=True)


# Sessions


def session_request(
    toolkits: Iterable[Mapping[str, Any]] | None = None,
    inherit: bool = True,
    idle_timeout: float | None = None,
    record: bool = False,
    replay: str | None = None,
) -> pb.OpenSessionRequest:
    if replay == "":  # Taken for "no replay", it would run the writes.
        raise InvalidRequestError("The run to replay has an empty id. Pass a recording session's.")
    return pb.OpenSessionRequest(
        record=record,
        replay=replay or "",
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
    tools = listed(entry.get("tools"))
    if not tools and entry.get("tools") is not None:
        # On the wire, an empty list means every tool.
        raise InvalidRequestError(f"{where} picks no tools. Name some, or leave the entry out.")
    try:
        config_json = to_json(entry.get("config"))
    except _json.JsonError as error:
        raise InvalidRequestError(f"{where}: {unusable(error)}") from None
    return pb.SessionToolkit(
        toolkit=entry.get("toolkit") or "",
        config_json=config_json,
        name=entry.get("name") or "",
        use=entry.get("use") or "",
        tools=tools,
    )


def open_session(view: View, request: pb.OpenSessionRequest, parent_id: str) -> Operation[None]:
    request.parent_session_id = parent_id
    reply = yield from send(view, request, pb.OpenSessionResponse, SET_UP_TIMEOUT)
    view.session_id, view.idle_timeout = reply.session_id, reply.idle_timeout_ms / 1000
    view.ready = True


def keep_alive(view: View) -> Operation[None]:
    """A failure is left for the session's next use to report, where somebody can act on it."""
    request = pb.KeepSessionAliveRequest(session_id=view.session_id)
    with suppress(grpc.RpcError):
        yield once(request, pb.KeepSessionAliveResponse, _UPKEEP_TIMEOUT, view.as_user)


def close_session(view: View) -> Operation[None]:
    """Never fails: a session that cannot be closed expires."""
    was_open = view.ready and view.session_id
    view.ready, view.closed = False, True
    if was_open:
        request = pb.CloseSessionRequest(session_id=view.session_id)
        with suppress(grpc.RpcError):
            yield once(request, pb.CloseSessionResponse, _UPKEEP_TIMEOUT, view.as_user)
