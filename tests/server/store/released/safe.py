"""A toolkit with a secret and storage. It uses only what the first release had."""

from pydantic import BaseModel, SecretStr

from toolcrib_worker import Context, Toolkit


class Settings(BaseModel):
    room: str
    code: SecretStr


safe = Toolkit("safe", config=Settings)


@safe.tool(side_effects="read")
async def opens(ctx: Context, code: str) -> bool:
    """Whether this is the code."""
    return code == ctx.config.code.get_secret_value()


@safe.tool(side_effects="write")
async def swap(ctx: Context, item: str) -> str | None:
    """Put an item in, and take out what was there."""
    before = await ctx.storage.get("item")
    await ctx.storage.set("item", item)
    return before
