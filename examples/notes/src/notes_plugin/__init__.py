"""Personal notes, kept in the gateway's store.

pip install ./examples/notes
toolcrib serve
toolcrib call notes.items.create title=Shopping text='Tea and milk'
toolcrib call notes.search query=tea
"""

import uuid
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, Field

from toolcrib_worker import Context, File, ToolError, Toolkit


class Settings(BaseModel):
    max_chars: int = Field(10_000, ge=1, le=100_000, description="The most text in one note.")
    allow_delete: bool = Field(True, description="Whether to offer the tool that deletes.")


class Note(BaseModel):
    id: str
    title: str
    text: str
    created_at: datetime


NoteId = Annotated[str, Field(max_length=32, description="From `search` or `items.create`.")]

notes = Toolkit("notes", description="Personal notes.", config=Settings, tags=["notes"])


@notes.tool(name="items.create", side_effects="write", destructive=False)
async def create(
    ctx: Context[Settings], title: Annotated[str, Field(min_length=1, max_length=200)], text: str
) -> Note:
    """Save a new note."""
    if len(text) > ctx.config.max_chars:
        raise ToolError(f"A note holds {ctx.config.max_chars} characters. Split it into several.")
    # Random, because calls run side by side and two could read the same value of a counter.
    note = Note(id=uuid.uuid4().hex, title=title, text=text, created_at=datetime.now(UTC))
    await ctx.storage.set(note.id, note)
    return note


@notes.tool(name="items.get", side_effects="read")
async def get(ctx: Context[Settings], id: NoteId) -> Note:
    """Read one note."""
    if (saved := await ctx.storage.get(id)) is None:
        raise ToolError("There is no note with this id. Use `search` to find it.")
    return Note.model_validate(saved)


@notes.tool(name="items.delete", side_effects="write", when=lambda settings: settings.allow_delete)
async def delete(ctx: Context[Settings], id: NoteId) -> bool:
    """Delete a note for good. Returns whether it was there."""
    return await ctx.storage.delete(id)


@notes.tool(side_effects="read")
async def search(
    ctx: Context[Settings], query: str = "", limit: Annotated[int, Field(ge=1, le=100)] = 20
) -> list[Note]:
    """Find notes, newest first.

    Args:
        query: Words that must all be in the title or the text. Leave it out to list every note.
    """
    words = query.casefold().split()
    found = [
        note
        async for note in _every_note(ctx)
        if all(word in f"{note.title} {note.text}".casefold() for word in words)
    ]
    return sorted(found, key=lambda note: note.created_at, reverse=True)[:limit]


@notes.tool(side_effects="read")
async def export(ctx: Context[Settings]) -> File:
    """Give every note as one Markdown file."""
    parts = [f"# {note.title}\n\n{note.text}\n" async for note in _every_note(ctx)]
    return File("\n".join(parts), "notes.md", "text/markdown")


async def _every_note(ctx: Context[Settings]) -> AsyncIterator[Note]:
    keys = await ctx.storage.keys()
    for done, key in enumerate(keys):
        await ctx.progress(done, len(keys))
        if saved := await ctx.storage.get(key):  # Another call may have deleted it since.
            yield Note.model_validate(saved)
