"""A file's text in blocks and lines, in bounded memory however long a line is."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from toolcrib_worker import Context, TextEncoding, detect_encoding
from toolcrib_worker.toolkits.files._page import stop_if_abandoned

BLOCK_BYTES = 32 * 1024

# `str.splitlines` would also break at form feeds and U+2028, which editors do not count.
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")


def encoding_of(ctx: Context[Any, Any], file: BinaryIO, stated: str | None) -> TextEncoding | None:
    """The encoding that the caller states, or else the detected one. None if it is not text."""
    if not stated:
        return detect_encoding(file, legacy=ctx.config.legacy_encoding)
    wanted = TextEncoding.named(stated)
    # A name that asks for a mark leaves the byte order to it.
    for name in (wanted.name, wanted.name.replace("-le", "-be") if wanted.mark else ""):
        file.seek(0)
        if name.startswith("utf") and file.read(4).startswith(mark := "\ufeff".encode(name)):
            return TextEncoding(name, mark)
    return TextEncoding(wanted.name)


def byte_blocks(ctx: Context[Any, Any], file: BinaryIO, start: int, size: int) -> Iterator[bytes]:
    """Up to the length that the file has now, so that reading a growing log ends."""
    left = os.fstat(file.fileno()).st_size - file.seek(start)
    while left > 0 and (block := file.read(min(size, left))):
        stop_if_abandoned(ctx)
        left -= len(block)
        yield block


def text_blocks(
    ctx: Context[Any, Any], file: BinaryIO, encoding: TextEncoding, *, only_lf: bool = False
) -> Iterator[str]:
    """No block is empty, or ends inside a character or between CR and LF."""
    characters = codecs.getincrementaldecoder(encoding.name)("replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=only_lf)
    for block in byte_blocks(ctx, file, len(encoding.mark), BLOCK_BYTES):
        if text := decoder.decode(block):
            yield text
    if text := decoder.decode(b"", final=True):
        yield text


def count_lines(blocks: Iterator[str]) -> int:
    count, last = 0, "\n"
    for block in blocks:
        count += _line_ends(block)
        last = block[-1]
    return count + (last not in "\r\n")


def pieces(blocks: Iterator[str], first_line: int) -> Iterator[tuple[int, int, str]]:
    """Line number, column and text, from a line on. A line that spans blocks comes in pieces."""
    line = column = 1
    for block in blocks:
        if line + (ends := _line_ends(block)) < first_line:
            line += ends
            continue
        for piece in _LINE.findall(block):
            if line >= first_line:
                yield line, column, piece
            line, column = (line + 1, 1) if piece[-1] in "\r\n" else (line, column + len(piece))


def _line_ends(block: str) -> int:
    returns = block.count("\r")
    return block.count("\n") + (returns and returns - block.count("\r\n"))
