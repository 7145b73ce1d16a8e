"""What the noisy user and the neighbour both call."""

from collections.abc import AsyncIterator
from typing import Any

from toolcrib_worker import Context, Toolkit

shared = Toolkit("shared", description="Is used by everybody.")


@shared.tool(side_effects="read")
async def count(ids: list[int]) -> int:
    """Count them."""
    return len(ids)


@shared.tool(side_effects="read")
async def sized(size: int) -> str:
    """So many characters."""
    return "x" * size


@shared.tool(side_effects="read")
async def endless() -> AsyncIterator[str]:
    """Chunks, for as long as they are read."""
    while True:
        yield "x" * 50_000


@shared.tool(side_effects="write", destructive=False)
async def keep(ctx: Context, size: int = 1, password: str = "") -> None:
    """Store so many characters."""
    await ctx.storage.set("kept", "x" * size)


many = Toolkit("many", description="Has 10,000 tools.")
_WORD = {"type": "string", "pattern": r"^(?:(a|aa)+\1b|a*)$"}
_WORDS = {"type": "object", "properties": {"words": {"type": "array", "items": _WORD}}}


async def _nothing(**arguments: Any) -> None:
    """Does nothing."""


many.tool(name="match", side_effects="read", input_schema=_WORDS)(_nothing)
for _number in range(9999):
    many.tool(
        name=f"get_customer_record_{_number}", side_effects="read", input_schema={"type": "object"}
    )(_nothing)
