"""Toolkits that return the tokens that they are given."""

import os
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from toolcrib_worker import Context, ProviderName, ToolError, Toolkit


class Site(BaseModel):
    base_url: str = ""


class NoAuth(BaseModel):
    type: Literal["none"]


class UserAuth(BaseModel):
    type: Literal["user"]
    provider: Annotated[str, ProviderName()]


class Source(Site):
    auth: Annotated[NoAuth | UserAuth, Field(discriminator="type")]


declared = {name: [] for name in ("keyed", "posting", "public", "lasting", "lenient", "narrow")}
hub = Toolkit("hub", config=Site, oauth=declared | {"forge": ["repo"], "absent": []})
source = Toolkit("source", config=Source)
plain = Toolkit("plain")


async def token(ctx: Context, provider: str = "forge", rejected: str = "") -> str:
    """The token itself."""
    return await ctx.auth.get_token(provider, rejected=rejected)


async def pid() -> int:
    """Which process serves the caller."""
    return os.getpid()


for toolkit in (hub, source, plain):
    toolkit.tool(side_effects="read")(token)
    toolkit.tool(side_effects="read")(pid)


@hub.tool(side_effects="read")
async def blurt(ctx: Context) -> None:
    """Print the token, and fail with it."""
    secret = await ctx.auth.get_token("forge")
    print(f"blurted {secret}", flush=True)
    raise ToolError(f"Refused: {secret}")


@hub.tool(side_effects="read")
async def impatient(ctx: Context, rejected: str) -> str:
    """Say that it is about to ask for another token, and ask."""
    ctx.progress(0)
    return await ctx.auth.get_token("forge", rejected=rejected)


@plain.tool(side_effects="read")
async def remember(ctx: Context, value: str = "") -> str:
    """Store a value, if one is given, and return what is stored."""
    if value:
        await ctx.storage.set("a/key", value)
    return await ctx.storage.get("a/key")


@plain.tool(side_effects="read")
async def wonder(ctx: Context) -> bool:
    """Ask a question."""
    return bool(await ctx.elicit("Go on?"))


@plain.tool(side_effects="write", preview=lambda what: what)
async def erase(what: str) -> None:
    """Needs an approval."""
