"""A toolkit that counts what really ran, with a tool for each kind of oversight."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from pydantic import BaseModel, Field, SecretStr

from toolcrib_worker import Context, Image, ToolError, Toolkit


class Settings(BaseModel):
    branch: str
    code: SecretStr = SecretStr("")


class Address(BaseModel):
    city: str
    floor: int = Field(default=0, ge=0)


ledger = Toolkit("ledger", config=Settings)
ran: Counter[str] = Counter()


def count(tag: str) -> int:
    ran[tag] += 1
    return ran[tag]


@ledger.tool(side_effects="read")
async def times(tag: str) -> int:
    """How often the other tools ran with this tag."""
    return ran[tag]


@ledger.tool(side_effects="write")
async def wipe(tag: str, value: Any = None) -> int:
    """A destructive write."""
    return count(tag)


@ledger.tool(side_effects="external")
async def send(tag: str) -> int:
    """Another."""
    return count(tag)


@ledger.tool(side_effects="write", destructive=False)
async def append(tag: str, seconds: float = 0, value: Any = None) -> int:
    """A write that needs no approval."""
    number = count(tag)
    await asyncio.sleep(seconds)
    return number


@ledger.tool(side_effects="read")
async def look(tag: str, value: Any = None) -> int:
    """A read."""
    return count(tag)


@ledger.tool(side_effects="read", replay_policy="must_stub")
async def costly_look(tag: str) -> int:
    """A read that a replay may not run."""
    return count(tag)


@ledger.tool(side_effects="read", replay_policy="fail_loud")
async def live_look(tag: str) -> int:
    """A read that no replay may have."""
    return count(tag)


@ledger.tool(side_effects="write", destructive=False, replay_policy="recorded_result")
async def careless_append(tag: str) -> int:
    """A write whose policy would let a replay run it."""
    return count(tag)


@ledger.tool(side_effects="read")
async def pages(ctx: Context, n: int, size: int = 1) -> AsyncIterator[str]:
    """Progress and chunks."""
    for number in range(n):
        await ctx.progress(number, n)
        yield str(number) * size


@ledger.tool(side_effects="read")
async def picture() -> Image:
    """Content that is not data."""
    return Image(b"not really a picture", "image/png")


@ledger.tool(side_effects="read")
async def unlock(pin: SecretStr, door: str = "") -> None:
    """Fail, and quote the secret."""
    raise ToolError(f"{pin.get_secret_value()} is wrong.")


@ledger.tool(side_effects="read")
async def confirm(ctx: Context, message: str = "Go on?") -> list[Any]:
    """Ask for a yes or no."""
    answer = await ctx.elicit(message)
    return [answer.action, bool(answer)]


@ledger.tool(side_effects="read")
def deliver(ctx: Context) -> str:
    """Ask for a form, from a thread."""
    answer = ctx.wait(ctx.elicit("Where to?", Address))
    return f"{answer.content.city}/{answer.content.floor}" if answer else answer.action


@ledger.tool(side_effects="read")
async def survey(ctx: Context, form: dict[str, Any]) -> Any:
    """Ask for the form that the caller describes."""
    return (await ctx.elicit("Fill this in.", form)).content
