"""Toolkits for the tests of the clients and the command line."""

import asyncio
import itertools
from collections import defaultdict
from typing import Any, Literal

from pydantic import BaseModel, SecretStr

from toolcrib_worker import (
    ConfigError,
    Context,
    Image,
    Link,
    Output,
    Text,
    ToolError,
    Toolkit,
)

demo = Toolkit("demo", alias="demo_alias", description="For tests. Of the clients.", tags=["demo"])

_history = defaultdict(list)
_released = defaultdict(asyncio.Event)


@demo.tool(side_effects="none")
async def mirror(value: Any = None) -> Any:
    """Return the value. It is not changed."""
    return value


@demo.tool(side_effects="none", tags=["demo_typed"])
async def typed_pair(text: str, count: int = 1) -> list[Any]:
    """Return both arguments."""
    return [text, count]


@demo.tool(side_effects="none")
async def labels(ctx: Context) -> list[str | None]:
    """Return what the call is labelled with."""
    return [ctx.session_id, ctx.run_id, ctx.thread_id, ctx.resource_id]


@demo.tool(side_effects="none")
async def refuse(message: str) -> None:
    """Fail with this message."""
    raise ToolError(message)


@demo.tool(side_effects="none")
async def attachments() -> Output:
    """Return data and content."""
    return Output(1, [Text("hello"), Image(b"\x89PNG"), Link("urn:demo", "more")])


@demo.tool(side_effects="none")
async def report(ctx: Context) -> str:
    """Send each kind of report."""
    ctx.status("starting")
    ctx.progress(2, 2, "rows")
    ctx.logger.warning("careful")
    ctx.artifact("notes.txt", "text")
    return "done"


@demo.tool(side_effects="none")
async def replay_chunks(chunks: list[Any], then_fail: bool = False):
    """Stream these chunks."""
    for chunk in chunks:
        yield chunk
    if then_fail:
        raise ToolError("It broke half way.")


@demo.tool(side_effects="read")
async def endless(label: str):
    """Stream until the caller leaves."""
    try:
        for number in itertools.count():
            yield f"{number:01000}"
    finally:
        _history[label].append("stopped")


@demo.tool(side_effects="write", destructive=False)
async def hold(ctx: Context, label: str) -> str:
    """Wait to be released."""
    _history[label].append("started")
    ctx.progress(1, 2, "holding")
    try:
        await _released[label].wait()
    except asyncio.CancelledError:
        _history[label].append("cancelled")
        raise
    return label


@demo.tool(side_effects="none")
async def release(label: str) -> None:
    """Let `hold` return."""
    _released[label].set()


@demo.tool(side_effects="read")
async def history(label: str) -> list[str]:
    """Say what has happened to the calls with this label."""
    return _history[label]


class VaultConfig(BaseModel):
    account: str
    token: SecretStr
    region: Literal["eu", "us"] = "eu"
    shelves: int = 1


vault = Toolkit(
    "demo_vault",
    description="Needs settings.",
    config=VaultConfig,
    category="demo_storage",
    tags=["demo"],
)


@vault.lifespan
async def log_in(ctx):
    if ctx.config.token.get_secret_value() != "open sesame":
        raise ConfigError("was refused by the vault", field="token")
    yield


@vault.tool(side_effects="read")
async def vault_account(ctx: Context) -> str:
    """Name the account."""
    return ctx.config.account


@vault.tool(side_effects="read")
async def vault_shelves(ctx: Context) -> int:
    """Count the shelves."""
    return ctx.config.shelves
