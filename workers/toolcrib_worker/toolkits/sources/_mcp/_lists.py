"""Reading one of a server's lists, page by page."""

from typing import Any

from toolcrib_worker import Context
from toolcrib_worker._formats import as_id, member, text_at
from toolcrib_worker.toolkits.sources._mcp._session import Session
from toolcrib_worker.toolkits.sources._mcp._transport import NotTaken, Refused
from toolcrib_worker.toolkits.sources._settings import MIB

MAX_PAGES = 1000
MAX_ITEMS = 10_000
MAX_LIST_BYTES = 64 * MIB

_LISTS = {
    "tools": ("tools/list", "name"),
    "prompts": ("prompts/list", "name"),
    "resources": ("resources/list", "uri"),
    "resourceTemplates": ("resources/templates/list", "uriTemplate"),
}
"""The method for each, and the member that identifies an item."""


async def read_list(session: Session, kind: str, ctx: Context | None) -> list[Any]:
    """The items, each once. Raises `ToolError`."""
    method, key = _LISTS[kind]
    items: list[Any] = []
    known: dict[str, Any] = {}
    cursors: set[object] = {None}
    params: dict[str, Any] = {}
    size = 0
    for _ in range(MAX_PAGES):
        try:
            response = await session.request(method, params, ctx)
        except Refused as refusal:
            # An empty cursor is one like any other, but some servers end their list with it.
            if params.get("cursor") == "" or (kind == "resourceTemplates" and refusal.no_method):
                return items
            raise
        if not isinstance(page := member(response.result, kind) or [], list):
            raise NotTaken(f"The MCP server's list of {kind} is not a list.")
        for item in page:
            first = known.setdefault(text_at(item, key), item)
            if first is item or first != item:  # A page may come twice.
                items.append(item)
        size += response.size
        if len(items) > MAX_ITEMS or size > MAX_LIST_BYTES:
            break
        if (cursor := as_id(member(response.result, "nextCursor"))) in cursors:
            return items
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise NotTaken(
        f"The MCP server's list is past {MAX_ITEMS:,} {kind}, {MAX_PAGES:,} pages or "
        f"{MAX_LIST_BYTES // MIB} MiB. Have it offer fewer."
    )
