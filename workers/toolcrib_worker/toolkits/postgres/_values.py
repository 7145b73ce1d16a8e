"""PostgreSQL's text for values, as JSON. No value becomes a Python object on the way.

Each encoder takes a whole column, so that most of the work is done by a few calls on bytes.
"""

import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import cast

from toolcrib_worker.toolkits.sql._rows import Unquoted

Column = Sequence[bytes | None]
Encoder = Callable[[Column], list[bytes]]

_NULL = b"null"
_BOOLEANS = {b"t": b"true", b"f": b"false", None: _NULL}
_ODD_FLOATS = {
    b"NaN": b'"NaN"',
    b"Infinity": b'"Infinity"',
    b"-Infinity": b'"-Infinity"',
    b"-0": b"-0.0",  # Many readers take -0 for the integer, which has no sign.
}
_SHORT_ESCAPES = {ord("\n"): rb"\n", ord("\r"): rb"\r", ord("\t"): rb"\t"}
_CONTROL_ESCAPES = {code: _SHORT_ESCAPES.get(code, rb"\u%04x" % code) for code in range(1, 32)}
_PLAIN = bytes(sorted(set(range(256)) - _CONTROL_ESCAPES.keys() - set(b'"\\')))
_ENDING = itemgetter(slice(-3, None))
_HOURS_BEFORE_BC = re.compile(rb"([+-]\d\d) BC")
_BACKSLASHED = re.compile(rb"\\(.)", re.DOTALL)


def verbatim(column: Column) -> list[bytes]:
    """Integers, json and jsonb, whose text is JSON already."""
    return cast("list[bytes]", column) if all(column) else [value or _NULL for value in column]


def booleans(column: Column) -> list[bytes]:
    return list(map(_BOOLEANS.__getitem__, column))


def floats(column: Column) -> list[bytes]:
    return [_ODD_FLOATS.get(value, value) if value else _NULL for value in column]


def strings(column: Column) -> list[bytes]:
    if (text := _joined(column)) is None:
        return _around_nulls(strings, column)
    if not (special := text.translate(None, _PLAIN)):
        return Unquoted(cast("Sequence[bytes]", column))
    text = text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    for code in _CONTROL_ESCAPES.keys() & special:
        text = text.replace(bytes([code]), _CONTROL_ESCAPES[code])
    return Unquoted(text.split(b"\0"))


def timestamps(column: Column) -> list[bytes]:
    if (text := _joined(column)) is None:
        return _around_nulls(timestamps, column)
    return Unquoted(_with_t(text).split(b"\0"))


def zoned_timestamps(column: Column) -> list[bytes]:
    if (text := _joined(column)) is None:
        return _around_nulls(zoned_timestamps, column)
    # An offset of whole hours comes as +02, where RFC 3339 wants +02:00.
    text, ends = text + b"\0", {text[-3:]}
    if text.count(text[-4:]) != len(column):
        ends = set(map(_ENDING, cast("Sequence[bytes]", column)))
    for end in ends:
        if end[0] in b"+-":
            text = text.replace(end + b"\0", end + b":00\0")
        elif end == b" BC":
            text = _HOURS_BEFORE_BC.sub(rb"\1:00 BC", text)
    return Unquoted(_with_t(text[:-1]).split(b"\0"))


def _around_nulls(encode: Encoder, column: Column) -> list[bytes]:
    present = [value for value in column if value is not None]
    encoded = iter(_whole(encode(present)) if present else ())
    return [_NULL if value is None else next(encoded) for value in column]


def _joined(column: Column) -> bytes | None:
    """None if it is empty or has a null. PostgreSQL's text never holds a NUL."""
    try:
        return b"\0".join(cast("Sequence[bytes]", column)) if column else None
    except TypeError:
        return None


def _whole(encoded: list[bytes]) -> list[bytes]:
    return list(map(b'"%b"'.__mod__, encoded)) if isinstance(encoded, Unquoted) else encoded


def _with_t(joined: bytes) -> bytes:
    text = joined.replace(b" ", b"T")
    return text.replace(b"TBC", b" BC") if b"B" in text else text


def arrays(encode: Encoder, delimiter: bytes) -> Encoder:
    """An encoder for arrays of any depth, whose elements `encode` takes."""
    element = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*"|[^{}"%b]+)' % re.escape(delimiter), re.DOTALL)
    punctuation = bytes.maketrans(b"{}" + delimiter, b"[],")

    def one(text: bytes) -> bytes:
        parts = element.split(text[text.index(b"{") :])  # Past any bounds, such as `[0:1]=`.
        parts[::2] = [part.translate(punctuation) for part in parts[::2]]
        parts[1::2] = _whole(encode([_unquote(part) for part in parts[1::2]]))
        return b"".join(parts)

    return lambda column: [one(value) if value else _NULL for value in column]


def _unquote(element: bytes) -> bytes | None:
    if not element.startswith(b'"'):
        return None if element == b"NULL" else element
    return _BACKSLASHED.sub(rb"\1", element[1:-1]) if b"\\" in element else element[1:-1]
