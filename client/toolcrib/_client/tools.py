"""`crib.tools.list`. Each shell has the rest of `crib.tools`."""

from collections.abc import Iterable

from toolcrib._client.encoding import listed
from toolcrib._client.link import View
from toolcrib._client.rpc import Operation, pages
from toolcrib._protocol import wire
from toolcrib._protocol.models import (
    ToolDefinition,
)
from toolcrib.v1 import gateway_pb2 as pb


def list_tools(
    view: View,
    *,
    tags: Iterable[str] | None = None,
    query: str | None = None,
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
    return [wire.decode_tool(tool) for reply in replies for tool in reply.tools]
