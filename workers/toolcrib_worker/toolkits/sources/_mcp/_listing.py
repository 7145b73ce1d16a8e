"""Reading a server's list of tools, a page at a time."""

from typing import Any

from toolcrib_worker import Context
from toolcrib_worker._formats import as_id, member, text_at
from toolcrib_worker.toolkits.sources._mcp._session import Session
from toolcrib_worker.toolkits.sources._mcp._transport import NotTaken
from toolcrib_worker.toolkits.sources._settings import MIB

MAX_PAGES = 1000
MAX_TOOLS = 10_000
MAX_LIST_BYTES = 64 * MIB


async def list_tools(session: Session, ctx: Context | None) -> list[Any]:
    """Their descriptions, each once. Raises `ToolError`."""
    tools: list[Any] = []
    by_name: dict[str, Any] = {}
    cursors: set[object] = {None, ""}
    params: dict[str, Any] = {}
    size = 0
    for _ in range(MAX_PAGES):
        response = await session.request("tools/list", params, ctx)
        if not isinstance(page := member(response.result, "tools") or [], list):
            raise NotTaken("The MCP server's list of tools is not a list.")
        for tool in page:
            first = by_name.setdefault(text_at(tool, "name"), tool)
            if first is tool or first != tool:  # A page may come twice.
                tools.append(tool)
        size += response.size
        if len(tools) > MAX_TOOLS or size > MAX_LIST_BYTES:
            break
        if (cursor := as_id(member(response.result, "nextCursor"))) in cursors:
            return tools
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise NotTaken(
        f"The MCP server's list is past {MAX_TOOLS:,} tools, {MAX_PAGES:,} pages or "
        f"{MAX_LIST_BYTES // MIB} MiB. Have it offer fewer tools."
    )
