from toolcrib_worker import Context, ToolError, Toolkit
from toolcrib_worker.testing import FakeContext, running

kit = Toolkit("orders", calls=["shop.*"])


@kit.tool(side_effects="read")
async def total(ctx: Context, order: int) -> int:
    return (await ctx.tools.call("shop.price", {"order": order})).raise_for_error().data * 2


def price(order: int) -> int:
    """What an order costs."""
    if order > 9:
        raise ToolError("No such order.")
    return order + 100


async def test_functions_stand_in_for_other_tools():
    async with running(kit, tools={"shop.price": price}) as orders:
        assert (await orders.call("total", {"order": 1})).data == 202
        assert (
            await orders.call("total", {"order": 10})
        ).error == "shop.price failed: No such order."


async def test_they_are_listed_and_an_unknown_one_fails():
    tools = FakeContext(tools={"shop.price": price}).tools
    assert [tool.path for tool in await tools.list("costs")] == ["shop.price"]
    assert await tools.list(prefix="crm.") == []
    assert (await tools.call("shop.prize")).error_code == "UNKNOWN_TOOL"
    assert await tools.once("n", lambda: (1, 2)) == [1, 2]
