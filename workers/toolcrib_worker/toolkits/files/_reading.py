"""Reading one file: a range of its lines, its bytes as content, or all of it as a stream."""

import base64
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from toolcrib_worker import Context, File, Image, Output, TextEncoding, ToolError
from toolcrib_worker.toolkits.files._errors import quoted
from toolcrib_worker.toolkits.files._root import Place, Root
from toolcrib_worker.toolkits.files._settings import FilesConfig
from toolcrib_worker.toolkits.files._text import (
    byte_blocks,
    count_lines,
    encoding_of,
    pieces,
    text_blocks,
)

Ctx = Context[FilesConfig, Root]

RAW = "base64"
"""In place of an encoding: the bytes as they are."""

_MAX_CONTENT_BYTES = 8 * 1024 * 1024
_MAX_COUNTED_BYTES = 16 * 1024 * 1024
_CHUNK_BYTES = 96 * 1024  # A multiple of three, so that chunks of base64 can be joined.

# The kinds that models accept. They refuse an image whose type is wrong, so the name is no guide.
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF[\x00-\xff]{4}WEBP",
}


@dataclass(frozen=True)
class Range:
    line: int
    column: int
    max_lines: int


def read(ctx: Ctx, place: Place, wanted: Range, stated: str | None) -> Output:
    with place.open_file() as file:
        size = os.fstat(file.fileno()).st_size
        encoding = _encoding_of(ctx, file, stated)
        if encoding is None:
            return _as_content(place, file, size)
        total = None
        if size <= _MAX_COUNTED_BYTES or wanted.line < 0:
            total = count_lines(text_blocks(ctx, file, encoding))
            if wanted.line < 0:
                wanted = Range(max(1, total + 1 + wanted.line), wanted.column, wanted.max_lines)
        found = _lines(text_blocks(ctx, file, encoding), wanted, ctx.config.max_chars)
    about = {"path": place.path, "size": size, "total_lines": total}
    return Output(about | _about_encoding(encoding, found["text"]) | found)


def stream(ctx: Ctx, place: Place, stated: str | None) -> Iterator[dict[str, Any]]:
    with place.open_file() as file:
        if encoding := _encoding_of(ctx, file, stated):
            for text in text_blocks(ctx, file, encoding):
                yield _about_encoding(encoding, text) | {"text": text}
        else:
            for block in byte_blocks(ctx, file, 0, _CHUNK_BYTES):
                yield {"base64": base64.b64encode(block).decode()}


def _encoding_of(ctx: Ctx, file: BinaryIO, stated: str | None) -> TextEncoding | None:
    return None if stated == RAW else encoding_of(ctx, file, stated)


def _about_encoding(encoding: TextEncoding, text: str) -> dict[str, Any]:
    about = {"encoding": encoding.name}
    if "\ufffd" in text:
        about["warning"] = (
            f"U+FFFD may stand for bytes that are not {encoding.name}. If so, pass encoding."
        )
    elif encoding.guessed:
        about["warning"] = "The encoding is a guess. If the text looks wrong, pass encoding."
    return about


def _lines(blocks: Iterator[str], wanted: Range, room: int) -> dict[str, Any]:
    """Whole lines while they fit. Only a line that does not fit by itself is cut."""
    kept: list[str] = []
    line_starts_at = 0
    end_line = rest = None
    for line, column, piece in pieces(blocks, wanted.line):
        if line == wanted.line and column < wanted.column:
            column, piece = wanted.column, piece[wanted.column - column :]
            if not piece:
                continue
        if column == 1:
            line_starts_at = len(kept)
        if line >= wanted.line + wanted.max_lines or (len(piece) > room and line_starts_at):
            del kept[line_starts_at:]
            end_line, rest = line - 1, {"start_line": line}
            break
        end_line = line
        kept.append(piece[:room])
        if len(piece) > room:
            rest = {"start_line": line, "start_column": column + room}
            break
        room -= len(piece)
    start = {"start_line": wanted.line} | (
        {"start_column": wanted.column} if wanted.column > 1 else {}
    )
    return start | {"end_line": end_line, "next": rest, "text": "".join(kept)}


def _as_content(place: Place, file: BinaryIO, size: int) -> Output:
    if size > _MAX_CONTENT_BYTES:
        raise ToolError(
            f"{quoted(place.path)} is {size:,} bytes, and a binary read holds at most "
            f"{_MAX_CONTENT_BYTES:,}. Use the stream tool.",
            code="TOO_LARGE",
        )
    file.seek(0)
    data = file.read(size)
    kind = next((kind for kind, magic in _IMAGES.items() if re.match(magic, data)), None)
    content = Image(data, kind) if kind else File(data, place.path.rpartition("/")[2])
    about = {"path": place.path, "size": len(data), "mime_type": content.mime_type}
    return Output(about, [content])
