"""A toolkit with one of each thing that the console must show, and markup in all of its text."""

import asyncio
import base64
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, SecretStr

from toolcrib_worker import Context, Image, SetupContext, ToolError, Toolkit

MARKUP = '<img src="x" onerror="window.ran = true"><b>bold</b>'
ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2" onload="top.ran = true">
<script>top.ran = true</script><circle cx="1" cy="1" r="1" fill="teal"/></svg>"""
PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


class Server(BaseModel):
    host: str
    port: int = Field(default=80, ge=1, le=65535)


class Proxy(BaseModel):
    url: str
    password: SecretStr | None = None


class Login(BaseModel):
    kind: Literal["login"] = "login"
    user: str
    password: SecretStr | None = None


class Ticket(BaseModel):
    kind: Literal["ticket"] = "ticket"
    code: SecretStr


class Sharing(BaseModel):
    public: bool
    readers: list[str]


class Settings(BaseModel):
    token: SecretStr = Field(description=MARKUP)
    region: Literal["north", "south"] = "north"
    verbose: bool = False
    proxy: Proxy | None = None
    servers: list[Server] = []
    headers: dict[str, SecretStr] = {}
    auth: Login | Ticket | None = Field(default=None, discriminator="kind")


gallery = Toolkit(
    "gallery", description=MARKUP, category="art", tags=[MARKUP], icon_svg=ICON, config=Settings
)
stopped = asyncio.Event()


@gallery.lifespan
async def set_up(setup: SetupContext[Settings]) -> AsyncIterator[None]:
    if _spoilt():
        print("Opening the tin.", flush=True)
        raise RuntimeError("The paint is spoilt.")
    yield


def _spoilt() -> bool:
    return (Path.home() / "spoilt").exists()


@gallery.tool(side_effects="write", destructive=False)
def spoil() -> None:
    """Have every later start of this configuration fail."""
    (Path.home() / "spoilt").touch()


@gallery.tool(side_effects="read")
async def has(ctx: Context, token: str, password: str = "", header: str = "") -> bool:
    """Whether the secret settings are these."""
    config = ctx.config
    held = [config.token, config.proxy and config.proxy.password, config.headers.get("X.Key")]
    return [each.get_secret_value() if each else "" for each in held] == [token, password, header]


@gallery.tool(side_effects="read")
async def echo(value: Any = None, count: int = 0, pin: SecretStr | None = None) -> Any:
    """Give the arguments back."""
    return {"value": value, "count": count}


@gallery.tool(side_effects="read")
async def arrange(
    note: Annotated[str, Field(max_length=2**63 - 1)] = "",
    sharing: Sharing | None = None,
    rooms: list[list[str]] = [["north", "south"]],  # noqa: B006
    auth: Login | Ticket | None = None,
) -> dict[str, Any]:
    """Give nested arguments back."""
    return {"sharing": sharing, "rooms": rooms}


@gallery.tool(side_effects="read")
async def shout(ctx: Context) -> AsyncIterator[dict[str, str]]:
    """<img src="x" onerror="window.ran = true"><b>bold</b>"""
    print(MARKUP, flush=True)
    yield {MARKUP: MARKUP}
    raise ToolError(MARKUP)


@gallery.tool(side_effects="read")
async def picture() -> Image:
    """One pixel."""
    return Image(base64.b64decode(PIXEL), "image/gif")


@gallery.tool(side_effects="write", destructive=False)
async def linger(ctx: Context) -> None:
    """Report progress, and run until cancelled."""
    stopped.clear()
    await ctx.progress(1, 4, "Warming up")
    try:
        await asyncio.Future()
    finally:
        stopped.set()


@gallery.tool(side_effects="read")
async def await_stop() -> bool:
    """Return once `linger` has been cancelled."""
    return await stopped.wait()


@gallery.tool(side_effects="write", destructive=False)
async def collapse() -> None:
    """End the worker."""
    print("The walls are coming down.", flush=True)
    os._exit(3)
