import asyncio
from decimal import Decimal
from typing import Annotated

from pydantic import SecretStr

from toolcrib_worker import Context, From, ToolError, Toolkit

desk = Toolkit("desk", description="A support desk.")
Me = Annotated[int, From("user.subject")]


@desk.tool(side_effects="read")
async def mine(me: Me, count: int = 10) -> dict:
    """Whose orders these would be."""
    return {"me": me, "count": count}


@desk.tool(side_effects="write")
async def refund(ctx: Context, me: Me, amount: Decimal, pin: SecretStr | None = None) -> dict:
    """Refund an order."""
    return {"affected": 1, "approver": ctx.approver, "previewed": ctx.previewed}


@refund.preview
async def _what_a_refund_does(me: int, amount: Decimal, pin: SecretStr | None = None) -> dict:
    if amount == 77:
        raise ToolError("No such order.")
    return {"affected": 1, "customer": me}


@desk.tool(side_effects="write", preview_on_request=True)
async def free(ctx: Context, sql: str) -> dict:
    """Run anything."""
    return {"previewed": ctx.previewed}


@free.preview
async def _what_it_does(ctx: Context, sql: str) -> str:
    return f"{ctx.user_id}: {sql}"


@desk.tool(side_effects="read")
async def hold(ctx: Context, line: int) -> None:
    """Wait for ever."""
    await ctx.status("holding")
    await asyncio.Future()
