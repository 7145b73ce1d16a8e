"""The toolkit, and its set-up."""

from collections.abc import AsyncIterator

from toolcrib_worker import SetupContext, Toolkit
from toolcrib_worker.toolkits.sources._mcp._settings import McpSettings

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#6b5bd2" '
    'stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4"/></svg>'
)

mcp = Toolkit(
    "mcp",
    description="The tools of an MCP server, which is a program to start or a URL.",
    config=McpSettings,
    category="source",
    tags=["mcp"],
    icon_svg=_ICON,
)


@mcp.lifespan
async def connect(setup: SetupContext[McpSettings]) -> AsyncIterator[object]:
    # Every gateway imports this module as it starts, and few have such a source.
    from toolcrib_worker.toolkits.sources._mcp._server import open_server

    async with open_server(setup) as server:
        yield server
