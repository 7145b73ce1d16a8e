"""The toolkit, and its set-up."""

from collections.abc import AsyncIterator

from toolcrib_worker import SetupContext, Toolkit
from toolcrib_worker.toolkits.sources.mcp._settings import McpSettings

toolkit = Toolkit(
    "mcp",
    description="The tools of an MCP server, which is a program to start or a URL.",
    config=McpSettings,
    category="source",
)


@toolkit.lifespan
async def _set_up(setup: SetupContext[McpSettings]) -> AsyncIterator[object]:
    # Every gateway imports this module as it starts, and few have such a source.
    from toolcrib_worker.toolkits.sources.mcp._server import open_server

    async with open_server(setup) as server:
        yield server
