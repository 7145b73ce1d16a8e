"""Writes that can be counted, and tools that call tools."""

import asyncio
import secrets
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, SecretStr

from toolcrib_worker import Context, RawJson, ServerPath, ToolError, Toolkit


class Books(BaseModel):
    folder: Annotated[Path, ServerPath(write=True)]
    key: SecretStr = SecretStr("")


ledger = Toolkit("ledger", config=Books)


async def held(ctx, name):
    """Stays here while the test has a file `hold-NAME`, and says so with `at-NAME`."""
    while (ctx.config.folder / f"hold-{name[:50]}").exists():
        (ctx.config.folder / f"at-{name}").touch()
        await asyncio.sleep(0.01)


async def append(ctx, text):
    with (ctx.config.folder / "lines").open("a") as lines:
        lines.write(f"{text}\n")
    await held(ctx, text)
    return text


@ledger.tool(side_effects="write", destructive=False)
async def note(ctx: Context, text: str) -> str:
    """Write a line that needs no approval."""
    return await append(ctx, text)


@ledger.tool(side_effects="write")
async def pay(ctx: Context, to: str) -> str:
    """Pay somebody.

    Args:
        to: Who gets it.
    """
    return await append(ctx, to)


@ledger.tool(side_effects="read")
async def look(ctx: Context, at: str = "") -> dict[str, Any]:
    await held(ctx, at)
    facts = {"user": ctx.user_id, "run": ctx.run_id, "left": ctx.time_remaining}
    return facts | {"fresh": secrets.token_hex(8)}


@ledger.tool(side_effects="read")
async def wait(seconds: float) -> None:
    await asyncio.sleep(seconds)


@ledger.tool(side_effects="read")
def parrot(ctx: Context, text: str) -> Any:
    ctx.warn("It is a parrot.")
    return RawJson(text)


@ledger.tool(side_effects="read")
def leak(ctx: Context) -> None:
    raise ToolError(f"The key {ctx.config.key.get_secret_value()} was refused.")


@ledger.tool(side_effects="read")
async def confirm(ctx: Context) -> bool:
    return bool(await ctx.elicit("Sure?"))


relay = Toolkit("relay", calls=["ledger.*", "relay.*"])
narrow = Toolkit("narrow", calls=["ledger.look", "code.run"])


async def each(ctx: Context, calls: list[tuple[str, dict[str, Any]]]) -> list[Any]:
    return [(await ctx.tools.call(*call)).raise_for_error().data for call in calls]


relay.tool(name="composite", side_effects="write", composite=True)(each)
relay.tool(name="write", side_effects="write", destructive=False)(each)
relay.tool(name="read", side_effects="read")(each)
relay.tool(name="previewed", side_effects="write", preview=each)(each)
narrow.tool(name="composite", side_effects="write", composite=True)(each)


@relay.tool(side_effects="write", composite=True)
async def erratic(ctx: Context, kept: bool) -> None:
    text = await ctx.tools.once("id", secrets.token_hex) if kept else secrets.token_hex()
    await ctx.tools.call("ledger.note", {"text": text})
    await ctx.tools.call("ledger.pay", {"to": "ana"})


@relay.tool(side_effects="read")
async def deeper(ctx: Context, depth: int = 0) -> int:
    try:
        return (await ctx.tools.call("relay.deeper", {"depth": depth + 1})).data
    except ToolError:
        return depth


@narrow.tool(side_effects="read")
async def paths(ctx: Context, query: str = "") -> list[str]:
    return [tool.path for tool in await ctx.tools.list(query)]
