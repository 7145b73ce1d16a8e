"""Printing. All text passes through here, so that a tool's text cannot drive the terminal."""

import csv as _csv
import dataclasses
import io
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from toolcrib._cli.exits import Exit
from toolcrib._formats import json_text as _json
from toolcrib._protocol.errors import ToolcribError

T = TypeVar("T")

# Controls that start escape sequences or move the cursor, and those that reorder text.
_UNSAFE = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_UNSAFE_IN_JSON = re.compile(f"[{_UNSAFE}]")
_UNSAFE_IN_TEXT = re.compile(rf"[{_UNSAFE}\r]")
_UNSAFE_IN_LINE = re.compile(rf"[{_UNSAFE}\r\n\t]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")

_GAP = "  "
_WIDEST_PADDING = 60
"""A longer cell is printed whole, but does not push the column out for every other row."""

_MOST_ROWS_WRAPPED = 200
"""Rich takes a few milliseconds to lay out a row."""
_SIGN = r"[-=+@\uff0b\uff0d\uff1d\uff20]"
_FORMULA = re.compile(rf'^(?=[\s"]*{_SIGN})')
_INNER_FORMULA = re.compile(rf'(?<=[;\t\n])(?="*{_SIGN})')
"""Where the locale has another separator, a spreadsheet starts a cell at these."""


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def _json_escape(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2)
    return "".join(f"\\u{unit}" for unit in units.split())


def printable(text: str) -> str:
    """Text with its control characters spelt out, apart from line breaks and tabs."""
    return _UNSAFE_IN_TEXT.sub(_escape, text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return _UNSAFE_IN_LINE.sub(_escape, text)


def _write(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as failure:
        # Python would try the unwritten text again at exit, and print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(failure, BrokenPipeError):
            sys.exit(Exit.CLOSED_PIPE)
        raise ToolcribError(f"Cannot write the output: {failure.strerror}.") from None


def line(text: str) -> None:
    _write(printable(text).removesuffix("\n") + "\n")


def note(text: str) -> None:
    """Tell the person something that is not the command's output."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def warning(text: str) -> None:
    note(f"Warning: {text}")


def error(text: str) -> None:
    note(f"Error: {text}")


def json_text(text: str) -> None:
    """Print JSON, or a piece of it, with the same meaning in any terminal and encoding."""
    utf8 = sys.stdout.encoding.lower() == "utf-8"
    safe = _UNSAFE_IN_JSON.sub(_json_escape, text.replace("\r", " "))
    _write(safe if utf8 else _NOT_ASCII.sub(_json_escape, safe))


def json(value: Any) -> None:
    json_text(_json.dumps(plain(value)) + "\n")


def csv(rows: Iterable[Sequence[Any]]) -> None:
    """A text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(value: Any) -> Any:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, str):
            return _FORMULA.sub("'", _INNER_FORMULA.sub(" ", printable(value)))
        return value

    _csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        map(inert, row) for row in rows
    )
    line(text.getvalue().removesuffix("\n"))


def plain(value: Any) -> Any:
    """Models as JSON values. A field such as `schema_json` becomes `schema`, parsed."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    names = (field.name.removesuffix("_json") for field in dataclasses.fields(value))
    return {name: plain(getattr(value, name)) for name in names}


def indented(value: Any, margin: str = "") -> str:
    """JSON for people. The standard library's would round long numbers."""
    inner = margin + "  "
    if isinstance(value, dict) and value:
        parts, ends = [f"{_json.dumps(k)}: {indented(v, inner)}" for k, v in value.items()], "{}"
    elif isinstance(value, list) and value:
        parts, ends = [indented(item, inner) for item in value], "[]"
    else:
        return _json.dumps(value)
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(parts) + f"\n{margin}{ends[1]}"


def cell(value: Any) -> str:
    return one_line(value if isinstance(value, str) else _json.dumps(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)


class Columns:
    """A table that is printed as its rows arrive, one line each. Columns widen as they must."""

    def __init__(self, headers: Sequence[str]) -> None:
        self.headers = list(headers)
        self._widths = [0] * len(headers)
        self._unprinted = [[cell(header) for header in headers]]

    def print(self, rows: Sequence[Sequence[Any]]) -> None:
        lines = self._unprinted + [[cell(value) for value in row] for row in rows]
        self._unprinted = []
        for at, column in enumerate(zip(*lines, strict=True)):
            self._widths[at] = max(self._widths[at], min(max(map(_width, column)), _WIDEST_PADDING))
        _write("".join(map(self._join, lines)))

    def _join(self, cells: list[str]) -> str:
        padded = (
            text + " " * (width - _width(text))
            for text, width in zip(cells, self._widths, strict=True)
        )
        return _GAP.join(padded).rstrip(" ") + "\n"


def table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A whole table: wrapped to fit a terminal, and one line a row for a pipe."""
    if not sys.stdout.isatty() or len(rows) > _MOST_ROWS_WRAPPED:
        return Columns(headers).print(rows)
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console()
    if len(headers) * 8 > console.width:  # Rich would squeeze columns to nothing.
        return Columns(headers).print(rows)
    columns = (Column(Text(cell(header)), overflow="fold") for header in headers)
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(cell(value)) for value in row))
    return console.print(grid)


def listing(
    found: list[T],
    as_json: bool,
    headers: Sequence[str],
    row: Callable[[T], Sequence[Any]],
    *,
    empty: str,
) -> None:
    """Models as JSON or as a table. For none, a person is told `empty`."""
    if as_json:
        json(found)
    elif found:
        table(headers, [row(each) for each in found])
    else:
        note(empty)
