"""A server that is written with the official SDK. As a program, it speaks stdio."""

import contextlib
from typing import Annotated

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Image, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

READ = ToolAnnotations(read_only_hint=True)


class Choice(BaseModel):
    colour: str


def choose() -> Elicit[Choice]:
    return Elicit("Which colour?", Choice)


def make():
    server, happened = MCPServer("official", log_level="CRITICAL"), []

    @server.tool(annotations=READ)
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool(annotations=READ)
    async def facts(ctx: Context) -> dict[str, object]:
        return {"revision": ctx.protocol_version, "happened": happened}

    @server.tool(name="région", annotations=READ)
    async def region(name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Name"})]):
        return [name, Image(data=b"\x89PNG", format="png")]

    @server.tool()
    async def paint(choice: Annotated[Choice, Resolve(choose)]) -> str:
        happened.append(f"painted {choice.colour}")
        return choice.colour

    @server.tool(annotations=READ)
    async def wait(ctx: Context) -> None:
        try:
            await ctx.report_progress(1, 2, "waiting")
            await anyio.sleep_forever()
        finally:
            happened.append("cancelled")

    @server.tool()
    async def grow(ctx: Context) -> None:
        server.add_tool(add, name="sum")
        await ctx.notify_tools_changed()

    return server


def over_http(*, stateless, **options):
    """Yields its URL. Unless it is `stateless`, it knows nothing of the revision 2026-07-28."""
    from starlette.responses import Response

    app = make().streamable_http_app(**options)

    async def front(scope, receive, send):
        is_new = (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ())
        await (Response(status_code=400) if is_new and not stateless else app)(scope, receive, send)

    return served(front)


@contextlib.contextmanager
def served(app, listener=None):
    """Yields the URL of its `/mcp`."""
    import socket
    import threading

    import uvicorn

    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0, ws="none")
    server = uvicorn.Server(config)
    with listener or socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    make().run()
