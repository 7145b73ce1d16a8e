"""Rows as JSON text, within limits."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from json.encoder import encode_basestring
from typing import Any, Self

from toolcrib_worker import RawJson, ToolError, to_json

Encoder = Callable[[Sequence[Any]], list[bytes]]
"""Writes a whole column's values as JSON."""

CHUNK_ROWS = 1000
CHUNK_BYTES = 256 * 1024
CHUNK_SECONDS = 0.1
"""How long a stream's rows may wait for others to fill their chunk."""

_STRAY_BYTE = re.compile("[\udc80-\udcff]")


class Unquoted(list[bytes]):
    """What an encoder may give for strings that lack only their quotes, to save a pass."""


class Layout:
    """How rows with certain columns are written."""

    def __init__(
        self, names: Sequence[str], type_names: Sequence[str], encoders: Sequence[Encoder]
    ) -> None:
        keys = distinct(names)
        columns = [{"name": key, "type": name} for key, name in zip(keys, type_names, strict=True)]
        self.columns_json = to_json(columns).encode()
        self._keys = [to_json(key).replace("%", "%%") for key in keys]
        self._kinds: list[type] = []
        self._template = b""
        """For columns of those kinds."""
        self._encoders = encoders

    def rows(self, cells: Sequence[Any], count: int) -> list[bytes]:
        """Each row as a JSON object. `cells` holds one row after another."""
        width = len(self._encoders)
        if not width:
            return [b"{}"] * count
        columns = [encode(cells[at::width]) for at, encode in enumerate(self._encoders)]
        if (kinds := list(map(type, columns))) != self._kinds:
            places = ('"%b"' if kind is Unquoted else "%b" for kind in kinds)
            members = ",".join(map("{}:{}".format, self._keys, places))
            self._kinds, self._template = kinds, f"{{{members}}}".encode()
        return list(map(self._template.__mod__, zip(*columns, strict=True)))


@dataclass(slots=True)
class Rows:
    """A result, cut to its limits."""

    rows: list[bytes]
    truncated: bool
    columns_json: bytes

    @classmethod
    def within(cls, rows: list[bytes], layout: Layout, max_rows: int, max_bytes: int) -> Self:
        # Reading stops only once it is past a limit, so whatever was left unread shows here too.
        kept = rows[:max_rows]
        del kept[fitting(kept, max_bytes) :]
        return cls(kept, len(kept) < len(rows), layout.columns_json)

    def at_least_one(self, max_bytes: int) -> Self:
        if self.truncated and not self.rows:
            raise ToolError(
                f"The first row alone is larger than the limit of {max_bytes} bytes. "
                "Select fewer columns or part of a value, as with substr(column, 1, 1000).",
                code="TOO_LARGE",
            )
        return self

    def members(self) -> bytes:
        """As the members of a JSON object."""
        return b'"rows":[%b],"row_count":%d,"truncated":%b,"columns":%b' % (
            b",".join(self.rows),
            len(self.rows),
            b"true" if self.truncated else b"false",
            self.columns_json,
        )

    def parsed(self) -> list[dict[str, Any]]:
        text = b"[%b]" % b",".join(self.rows)
        return list(json.loads(text.decode(errors="replace")))


def text_json(text: bytes | bytearray) -> bytes:
    """A byte that is not UTF-8 stays as it is, for `as_json` to find."""
    return encode_basestring(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def binary_json(data: bytes) -> bytes:
    return b'"\\\\x%b"' % data.hex().encode()


def as_json(result: bytes, warn: Callable[[str], None]) -> RawJson:
    """A result that holds rows. Some databases store text that is not UTF-8, as JSON must be."""
    try:
        return RawJson(result.decode())
    except UnicodeDecodeError:
        text = result.decode(errors="surrogateescape")
    parsed = json.loads(text, parse_int=str)
    columns = {
        name: None
        for part in parsed.get("results", [parsed])
        for row in part.get("rows", ())
        for name, value in row.items()
        if _STRAY_BYTE.search(json.dumps(value, ensure_ascii=False))
    }
    for name in columns:
        warn(f'Column "{name}" holds bytes that are not UTF-8. Each is written in hex, as \\xe9.')
    return RawJson(_STRAY_BYTE.sub(lambda byte: f"\\\\x{ord(byte[0]) & 0xFF:02x}", text))


def distinct(names: Sequence[str]) -> list[str]:
    """Number a repeated name, without taking a name that another column has."""
    taken = set(names)
    numbers: dict[str, int] = {}
    keys = []
    for name in names:
        key = name
        if name in numbers:
            while key in taken:
                numbers[name] += 1
                key = f"{name}_{numbers[name]}"
            taken.add(key)
        else:
            numbers[name] = 1
        keys.append(key)
    return keys


def fitting(rows: Sequence[bytes], max_bytes: int) -> int:
    """How many of the first rows fit in so many bytes, commas included."""
    if sum(map(len, rows)) + len(rows) <= max_bytes:
        return len(rows)
    return bisect_right(list(accumulate(len(row) + 1 for row in rows)), max_bytes)


def chunks_of(rows: list[bytes]) -> list[bytes]:
    """Rows joined by commas, in pieces that a stream can carry."""
    chunks = []
    while rows:
        count = max(1, fitting(rows, 4 * CHUNK_BYTES))
        chunks.append(b",".join(rows[:count]))
        rows = rows[count:]
    return chunks
