"""Tools that need a permission, ask a question, or fetch a page."""

import asyncio
from collections.abc import AsyncIterator

from toolcrib_worker import Context, Network, SetupContext, Toolkit

desk = Toolkit("desk", description="For tests of access.")


@desk.lifespan
async def keep_the_network(setup: SetupContext) -> AsyncIterator[Network]:
    yield setup.network


@desk.tool(side_effects="read", permissions=["payroll:read", "staff:read"])
async def salaries() -> int:
    """Needs two permissions."""
    return 1


@desk.tool(side_effects="read")
async def ask(ctx: Context) -> bool:
    """Wait for a yes or a no."""
    return bool(await ctx.elicit("Go on?"))


@desk.tool(side_effects="read")
async def fetch(ctx: Context, url: str) -> int:
    """The status of a page."""
    async with ctx.state.http_client() as client:
        return (await client.get(url)).status_code


interrupted = asyncio.Event()


@desk.tool(side_effects="read")
async def dictate(size: int) -> AsyncIterator[str]:
    """Send one chunk, and then wait to be cancelled."""
    try:
        yield "x" * size
        await asyncio.Event().wait()
    finally:
        interrupted.set()


@desk.tool(side_effects="read")
async def await_interruption() -> None:
    """Return once `dictate` has been cancelled."""
    await interrupted.wait()
