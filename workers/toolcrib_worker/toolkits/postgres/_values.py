"""PostgreSQL's text for values, as JSON. No value becomes a Python object on the way.

Each encoder takes a whole column, so that most of the work is done by a few calls on bytes.
"""

import re
from collections.abc import Callable, Sequence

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
_NOT_CONTROL = bytes(code for code in range(256) if code not in _CONTROL_ESCAPES)
_BACKSLASHED = re.compile(rb"\\(.)", re.DOTALL)


def verbatim(column: Column) -> list[bytes]:
    """Integers, json and jsonb, whose text is JSON already."""
    return [value or _NULL for value in column]


def booleans(column: Column) -> list[bytes]:
    return [_BOOLEANS[value] for value in column]


def floats(column: Column) -> list[bytes]:
    return [_ODD_FLOATS.get(value, value) if value else _NULL for value in column]


def strings(column: Column) -> list[bytes]:
    if not column:
        return []
    present = [value or b"" for value in column]
    # PostgreSQL's text never holds a NUL, so that can stand between values.
    text = b"\0".join(present).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    for code in set(text.translate(None, _NOT_CONTROL)):
        text = text.replace(bytes([code]), _CONTROL_ESCAPES[code])
    quoted = (b'"%b"' % text.replace(b"\0", b'"\0"')).split(b"\0")
    if None not in column:
        return quoted
    return [_NULL if value is None else json for value, json in zip(column, quoted, strict=True)]


def timestamps(column: Column) -> list[bytes]:
    return strings([value and value.replace(b" ", b"T", 1) for value in column])


def zoned_timestamps(column: Column) -> list[bytes]:
    # An offset of whole hours comes as +02, where RFC 3339 wants +02:00.
    return timestamps([value and _with_minutes(value) for value in column])


def _with_minutes(value: bytes) -> bytes:
    if value[-3] in b"+-":
        return value + b":00"
    if value.endswith(b" BC"):
        return _with_minutes(value[:-3]) + b" BC"
    return value


def arrays(encode: Encoder, delimiter: bytes) -> Encoder:
    """An encoder for arrays of any depth, whose elements `encode` takes."""
    element = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*"|[^{}"%b]+)' % re.escape(delimiter), re.DOTALL)
    punctuation = bytes.maketrans(b"{}" + delimiter, b"[],")

    def one(text: bytes) -> bytes:
        parts = element.split(text[text.index(b"{") :])  # Past any bounds, such as `[0:1]=`.
        parts[::2] = [part.translate(punctuation) for part in parts[::2]]
        parts[1::2] = encode([_unquote(part) for part in parts[1::2]])
        return b"".join(parts)

    return lambda column: [one(value) if value else _NULL for value in column]


def _unquote(element: bytes) -> bytes | None:
    if not element.startswith(b'"'):
        return None if element == b"NULL" else element
    return _BACKSLASHED.sub(rb"\1", element[1:-1]) if b"\\" in element else element[1:-1]
