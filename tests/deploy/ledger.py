"""A toolkit whose writes leave a line each in a file, so that they can be counted."""

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path

from pydantic import BaseModel

from toolcrib_worker import Context, Toolkit


class Settings(BaseModel):
    folder: str


ledger = Toolkit("ledger", description="Counts writes.", config=Settings)


@ledger.tool(side_effects="write", destructive=False)
async def add(ctx: Context[Settings], entry: str, until: str = "") -> str:
    """Append the entry. With `until`, answer only once a file of that name exists."""
    folder = Path(ctx.config.folder)
    file = os.open(folder / "entries", os.O_WRONLY | os.O_APPEND)
    os.write(file, f"{entry}\n".encode())
    os.close(file)
    while until and not (folder / until).exists():
        await asyncio.sleep(0.02)
    return entry


@ledger.tool(side_effects="read")
async def echo(entry: str) -> str:
    """Answer with the entry, late enough that calls are in flight at any moment."""
    await asyncio.sleep(0.05)
    return entry


@ledger.tool(side_effects="read")
async def spell(entry: str) -> AsyncIterator[str]:
    """Stream the entry's letters."""
    for letter in entry:
        await asyncio.sleep(0.005)
        yield letter
