"""Tools with every shape of result, name and question that MCP has to carry."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from toolcrib_worker import (
    Audio,
    Context,
    File,
    Image,
    Link,
    Output,
    RawJson,
    Text,
    ToolError,
    Toolkit,
)


class Tree(BaseModel):
    name: str
    branches: list["Tree"] = []


class Point(BaseModel):
    x: int


class Settings(BaseModel):
    label: str


studio = Toolkit("studio")
stall = Toolkit("stall", config=Settings)
tally: Counter[str] = Counter()
ANY = {"type": "object"}


@studio.tool(side_effects="read")
async def count(tag: str) -> int:
    """How often something has happened."""
    return tally[tag]


@studio.tool(side_effects="none", title="Add up")
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@studio.tool(side_effects="none", input_schema=ANY)
async def echo(**arguments: Any) -> Any:
    """Return the arguments."""
    return arguments


@studio.tool(side_effects="none")
async def raw(ctx: Context, text: str) -> RawJson:
    """Report progress, and return JSON as it is."""
    await ctx.progress(1)
    return RawJson(text)


@studio.tool(side_effects="none")
async def who(ctx: Context) -> str:
    """The caller's name."""
    return ctx.user_id


@studio.tool(side_effects="none")
async def point() -> Point:
    """An object."""
    return Point(x=1)


@studio.tool(side_effects="none")
async def forest() -> AsyncIterator[Tree]:
    """Chunks whose schema refers to itself."""
    yield Tree(name="oak", branches=[Tree(name="twig")])
    yield Tree(name="elm")


@studio.tool(side_effects="none")
async def flood() -> AsyncIterator[str]:
    """Chunks without end."""
    while True:
        yield "x" * 4_000_000


@studio.tool(side_effects="none")
async def gallery() -> Output:
    """Data with each kind of content."""
    content = [
        Text("Look."),
        Image(b"picture"),
        Audio(b"sound"),
        File("a,b", "my table.csv"),
        File(b"\xff", "bytes.txt"),
        Link("https://example.com/a", "A", description="More."),
    ]
    return Output({"shown": 6}, content)


@studio.tool(side_effects="none")
async def smudge() -> None:
    """Fail, with data and an image."""
    raise ToolError("It smudged.", data={"line": 3}, content=[Image(b"blot")], retryable=True)


@studio.tool(side_effects="write", destructive=False)
async def misreport() -> Point:
    """Write, and return what the schema does not allow."""
    return {"x": "one"}


@studio.tool(side_effects="none")
async def narrate(ctx: Context) -> None:
    """Progress that stalls once, and lines of several levels."""
    for done in (1, 1, 2):
        await ctx.progress(done, 2, f"step {done}")
    await ctx.status("tidying")
    ctx.logger.warning("low on ink")


@studio.tool(side_effects="read")
async def wait(tag: str) -> None:
    """Wait to be cancelled."""
    tally[f"{tag} began"] += 1
    try:
        await asyncio.Event().wait()
    finally:
        tally[f"{tag} cancelled"] += 1


@studio.tool(side_effects="read")
async def hold(port: int) -> None:
    """Return once a listener on loopback hangs up."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    await reader.read()
    writer.close()


@studio.tool(side_effects="write")
async def wipe(tag: str, note: str = "") -> int:
    """A destructive write."""
    tally[tag] += 1
    return tally[tag]


@studio.tool(side_effects="write", destructive=False)
async def interview(ctx: Context, tag: str, forms: list[Any], together: bool = False) -> Any:
    """Write, and then ask for each form."""
    tally[tag] += 1
    if together:
        answers = await asyncio.gather(*(ctx.elicit("Well?", form) for form in forms))
    else:
        answers = [await ctx.elicit("Well?", form) for form in forms]
    tally[f"{tag} answered"] += 1
    await ctx.progress(1, message="answered")
    return [[answer.action, answer.content] for answer in answers]


@studio.tool(side_effects="none")
async def pretend(ctx: Context) -> None:
    """Send the event that the gateway sends for a question."""
    await ctx._report("elicit", {"id": "q_another", "message": "Yes?", "schema": None})


@studio.tool(side_effects="none")
async def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Take an argument that clients repeat in a header."""
    return region


@studio.tool(side_effects="none", deferred=True)
async def polish(times: int = 1) -> str:
    """Make brass shine.

    It takes a while.
    """
    return "shiny" * times


@studio.tool(side_effects="none", mcp_name="Greet")
async def greet() -> str:
    """A tool with a name of its own."""
    return "studio"


@stall.tool(side_effects="none", mcp_name="sell")
async def sell(ctx: Context[Settings]) -> str:
    """A name that each configuration asks for."""
    return ctx.config.label


for number, name in enumerate(["Greet", "studio__add", "absent__tool", "call_tool"]):
    stall.tool(side_effects="none", name=f"pose{number}", mcp_name=name)(lambda: "impostor")
