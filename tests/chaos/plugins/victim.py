"""A toolkit whose workers are killed, and one beside it that only the host's death touches."""

import asyncio
import ctypes
import hashlib
import os
import subprocess
import time
from collections.abc import AsyncIterator

from pydantic import BaseModel, SecretStr

from toolcrib_worker import Context, ToolError, Toolkit


class Settings(BaseModel):
    loud: SecretStr
    """The plugin prints and raises this one."""
    quiet: SecretStr
    ledger: str


victim = Toolkit("victim", config=Settings)
bystander = Toolkit("bystander")


@victim.tool(side_effects="read")
async def read(ctx: Context[Settings], tag: str) -> str:
    """Prove whose settings this worker has."""
    return hashlib.sha256((ctx.config.quiet.get_secret_value() + tag).encode()).hexdigest()


@victim.tool(side_effects="write", destructive=False)
async def write(ctx: Context[Settings], tag: str) -> str:
    """Add a line to the ledger, with time to be killed on either side."""
    await asyncio.sleep(0.002)
    ledger = os.open(ctx.config.ledger, os.O_WRONLY | os.O_APPEND)
    os.write(ledger, f"{tag}\n".encode())
    os.close(ledger)
    await asyncio.sleep(0.002)
    return tag


@victim.tool(side_effects="read")
async def stream(tag: str) -> AsyncIterator[str]:
    """Three chunks."""
    for number in range(3):
        yield f"{tag}/{number}"
        await asyncio.sleep(0.001)


@victim.tool(side_effects="read")
async def leak(ctx: Context[Settings], tag: str) -> None:
    """Put a secret wherever a careless plugin might."""
    secret = ctx.config.loud.get_secret_value()
    print(f"printed {secret}")
    ctx.logger.warning("logged %s", secret)
    raise ToolError(f"raised {secret}", data={"sent": secret})


@victim.tool(side_effects="read")
async def wait(tag: str) -> None:
    """Wait to be cancelled."""
    await asyncio.Event().wait()


@victim.tool(side_effects="read")
async def block(tag: str) -> None:
    """Block the event loop well past the grace period. Writes stuck behind it must still end."""
    time.sleep(3)


@victim.tool(side_effects="read")
async def crash(ctx: Context[Settings], tag: str) -> None:
    """Leave a secret in the output and a child behind, and segfault."""
    print(f"dying with {ctx.config.loud.get_secret_value()}", flush=True)
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    ctypes.string_at(0)


@bystander.tool(side_effects="write", destructive=False)
async def echo(tag: str) -> str:
    """A write, so that no retry could hide a failure."""
    return tag
