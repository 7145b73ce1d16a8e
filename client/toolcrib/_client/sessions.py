"""Greeting a gateway, and opening, keeping and closing sessions."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import grpc

from toolcrib._client.encoding import listed, milliseconds, to_json, unusable
from toolcrib._client.link import View
from toolcrib._client.rpc import SET_UP_TIMEOUT, Operation, once, send
from toolcrib._formats import json_text
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib.v1 import gateway_pb2 as pb

_UPKEEP_TIMEOUT = 5.0
"""Seconds to wait for a session to be kept or closed."""

_ENTRY_KEYS = ("toolkit", "config", "name", "use", "tools")


def greet(view: View) -> Operation[None]:
    """Make sure that the gateway answers and takes the key."""
    request = pb.ListToolkitsRequest(page_size=1)
    yield from send(view, request, pb.ListToolkitsResponse, repeatable=True)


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
    except json_text.JsonError as error:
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


class Leases:
    """When each open session is next due to be kept alive.

    Views are held weakly, so a session that is dropped without being closed expires.
    """

    def __init__(self) -> None:
        self._due: WeakKeyDictionary[View, float] = WeakKeyDictionary()
        self._next_round = 0.0

    def add(self, view: View) -> bool:
        """Start keeping a session. True if it is due before the round that is being waited for."""
        # A third, so that one lost renewal does not lose the session.
        self._due[view] = time.monotonic() + view.idle_timeout / 3
        return self._due[view] < self._next_round

    def open_views(self) -> list[View]:
        return [view for view in self._due if view.ready]

    def remove(self, view: View) -> None:
        self._due.pop(view, None)

    def take_due(self) -> list[View]:
        now = time.monotonic()
        due = [view for view, at in self._due.items() if at <= now]
        for view in due:
            self.add(view)
        return due

    def seconds_to_next_round(self) -> float | None:
        """None if there is nothing left to keep."""
        self._next_round = min(self._due.values(), default=0.0)
        return max(0.0, self._next_round - time.monotonic()) if self._next_round else None
