"""`crib.connections`."""

import math

from toolcrib._client.link import View
from toolcrib._client.rpc import (
    DEFAULT_TIMEOUT,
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
from toolcrib._protocol.oversight import ConnectionInfo, ConnectionLink, DisconnectResult
from toolcrib.v1 import connections_pb2 as pb

_LONGEST_WAIT = 3600.0
"""Longer than any link lasts."""


def list_connections(view: View) -> Operation[list[ConnectionInfo]]:
    """Every provider, with your status there."""
    replies = yield from pages(view, pb.ListConnectionsRequest(), pb.ListConnectionsResponse)
    return [as_model(ConnectionInfo, each) for reply in replies for each in reply.connections]


def start(view: View, provider: str) -> Operation[ConnectionLink]:
    """The link to an OAuth provider's consent page. Show it to this user alone."""
    request = pb.StartConnectionRequest(provider=provider)
    return as_model(ConnectionLink, (yield from send(view, request, pb.StartConnectionResponse)))


def wait(
    view: View, link_id: str, *, timeout: float | None = None
) -> Operation[ConnectionInfo | None]:
    """Wait until a link has been used. None if `timeout` seconds pass first.

    Raises `InvalidRequestError` if the user declined, the provider failed, or the link expired.
    """
    if timeout is not None and not timeout >= 0:
        raise InvalidRequestError("timeout must be a number of seconds, zero or more.")
    seconds = _LONGEST_WAIT if timeout is None else min(timeout, _LONGEST_WAIT)
    request = pb.WaitForConnectionRequest(id=link_id, timeout_ms=math.ceil(seconds * 1000) or 1)
    reply = yield from send(view, request, pb.WaitForConnectionResponse, seconds + DEFAULT_TIMEOUT)
    return as_model(ConnectionInfo, reply.connection) if reply.HasField("connection") else None


def set_api_key(view: View, provider: str, api_key: str) -> Operation[ConnectionInfo]:
    """Store your key for a provider of the kind `api_key`."""
    if not api_key.strip().isascii():
        raise InvalidRequestError("An API key is ASCII. Check what was pasted.")
    request = pb.StoreApiKeyRequest(provider=provider, api_key=api_key.strip())
    reply = yield from send(view, request, pb.StoreApiKeyResponse)
    return as_model(ConnectionInfo, reply.connection)


def disconnect(view: View, provider: str) -> Operation[DisconnectResult]:
    """Delete your tokens or your key, and ask the provider to revoke the grant."""
    reply = yield from send(view, pb.DisconnectRequest(provider=provider), pb.DisconnectResponse)
    return as_model(DisconnectResult, reply)


class Connections(Group):
    """Your accounts at other services, which tools use on your behalf."""

    start = blocks(start)
    wait = blocks(wait)
    set_api_key = blocks(set_api_key)
    disconnect = blocks(disconnect)
    list = blocks(list_connections)


class AsyncConnections(AsyncGroup):
    """Your accounts at other services, which tools use on your behalf."""

    start = awaits(start)
    wait = awaits(wait)
    set_api_key = awaits(set_api_key)
    disconnect = awaits(disconnect)
    list = awaits(list_connections)
