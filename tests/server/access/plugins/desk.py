"""Tools that need a permission, ask a question, or stream until they are stopped."""

import asyncio
from collections.abc import AsyncIterator

from toolcrib_worker import Context, Toolkit

desk = Toolkit("desk", description="For tests of access.")


@desk.tool(side_effects="read", permissions=["payroll:read", "staff:read"])
async def salaries() -> int:
    """Needs two permissions."""
    return 1


@desk.tool(side_effects="read")
async def ask(ctx: Context) -> bool:
    """Wait for a yes or a no."""
    return bool(await ctx.elicit("Go on?"))


@desk.tool(side_effects="read")
async def hold() -> AsyncIterator[str]:
    """Send one chunk, and never end."""
    yield "held"
    await asyncio.Event().wait()
