"""What a write would change, for its approver."""

import difflib
import io
import os
from typing import Any

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.files._changes import Mode
from toolcrib_worker.toolkits.files._reading import RAW, Ctx
from toolcrib_worker.toolkits.files._text import encoding_of

_MAX_COMPARED_BYTES = 256 * 1024
_MAX_DIFF_CHARS = 8000


def preview(ctx: Ctx, path: str, content: str, mode: Mode, stated: str | None) -> dict[str, Any]:
    if stated == RAW:
        raise ToolError("The content is binary, so there is no diff.")
    old = _text_of(ctx, path, stated)
    if old is not None and mode == "create":
        raise ToolError("The file exists, so the write would fail.")
    new = (old or "") + content if mode == "append" else content
    lines = difflib.unified_diff(
        _lines(old or ""), _lines(new), "/dev/null" if old is None else path, path
    )
    diff = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
    return {"diff": diff[:_MAX_DIFF_CHARS], "truncated": len(diff) > _MAX_DIFF_CHARS}


def _lines(text: str) -> list[str]:
    return list(io.StringIO(text, newline="\n"))


def _text_of(ctx: Ctx, path: str, stated: str | None) -> str | None:
    """None if there is no such file."""
    try:
        with ctx.state.find(path) as place, place.open_file(os.O_RDONLY) as file:
            encoding = encoding_of(ctx, file, stated)
            file.seek(0)
            data = file.read(_MAX_COMPARED_BYTES + 1)
    except ToolError as error:
        if isinstance(error.__context__, FileNotFoundError):
            return None
        raise
    if encoding is None or len(data) > _MAX_COMPARED_BYTES:
        raise ToolError("The file exists, and is binary or too large for a diff.")
    return data.removeprefix(encoding.mark).decode(encoding.name, errors="replace")
