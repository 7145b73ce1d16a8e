"""MySQL's text for values, as JSON."""

import json
from bisect import bisect_right
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

from pymysql.constants import FIELD_TYPE, FLAG

from toolcrib_worker.toolkits.mysql._wire import Field, Wire
from toolcrib_worker.toolkits.sql._rows import Layout, binary_json, text_json

Encode = Callable[[bytes], bytes]

_BINARY = 63
_INTEGERS = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.YEAR: "year",
}
_FLOATS = {FIELD_TYPE.FLOAT: "float", FIELD_TYPE.DOUBLE: "double"}
_ASCII = {
    FIELD_TYPE.NEWDECIMAL: "decimal",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.NULL: "null",
}
_TEXTS = {FIELD_TYPE.STRING: ("char", "binary"), FIELD_TYPE.VAR_STRING: ("varchar", "varbinary")}
_ALWAYS_BINARY = {FIELD_TYPE.BIT: "bit", FIELD_TYPE.GEOMETRY: "geometry"}

_EPOCH = datetime(1970, 1, 1)
_LAST_SECOND = 2**31 - 1
_WEEK = 7 * 86_400


class Zone:
    """A session's offsets from UTC. The server gives a TIMESTAMP without its own.

    They are asked of the server, since it may not know its zone by a name.
    """

    def __init__(self, wire: Wire) -> None:
        def offsets(moments: Sequence[int]) -> list[int]:
            times = ", ".join(f"FROM_UNIXTIME({moment})" for moment in moments)
            [[text]] = wire.select(f"SELECT CONCAT_WS(',', {times})")
            local = [_seconds(each) for each in text.split(",")]
            return [clock - moment for clock, moment in zip(local, moments, strict=True)]

        weeks = [*range(1, _LAST_SECOND, _WEEK), _LAST_SECOND]
        weekly = offsets(weeks)
        changes = [
            (start, end, old, new)
            for (start, end), (old, new) in zip(pairwise(weeks), pairwise(weekly), strict=True)
            if old != new
        ]
        while any(end - start > 1 for start, end, *_ in changes):  # Bisect all of them at once.
            middles = [(start + end) // 2 for start, end, *_ in changes]
            changes = [
                (middle, end, old, new) if found == old else (start, middle, old, new)
                for (start, end, old, new), middle, found in zip(
                    changes, middles, offsets(middles), strict=True
                )
            ]
        # From each of these local times on, its suffix holds. The clocks show some times twice.
        spans = [(weekly[0], _suffix(weekly[0]))]
        for _, moment, old, new in changes:
            spans += [(moment + min(old, new), b""), (moment + max(old, new), _suffix(new))]
        spans.append((_LAST_SECOND + weekly[-1] + 1, b"" if changes else spans[0][1]))
        self._starts = [str(_EPOCH + timedelta(seconds=start)).encode() for start, _ in spans]
        self._suffixes = [suffix for _, suffix in spans]

    def suffix(self, local: bytes) -> bytes | None:
        """Empty if the offset is not certain, and None for the zero date."""
        at = bisect_right(self._starts, local)
        return self._suffixes[at - 1] if at else None


def _seconds(local: str) -> int:
    return (datetime.fromisoformat(local) - _EPOCH) // timedelta(seconds=1)


def _suffix(offset: int) -> bytes:
    return b"%b%02d:%02d" % (b"-" if offset < 0 else b"+", *divmod(abs(offset) // 60, 60))


def layout_of(fields: Sequence[Field], zone: Zone, warnings: list[str]) -> Layout:
    kinds = [_kind(field, zone, warnings) for field in fields]
    encoders = [partial(_column, encode) for _, encode in kinds]
    return Layout([field.name for field in fields], [name for name, _ in kinds], encoders)


def _column(encode: Encode, values: Sequence[bytes | None]) -> list[bytes]:
    return [b"null" if value is None else encode(value) for value in values]


def _kind(field: Field, zone: Zone, warnings: list[str]) -> tuple[str, Encode]:
    code = field.type_code
    if code in _INTEGERS:
        padded = field.flags & FLAG.ZEROFILL
        return _INTEGERS[code], (lambda text: b"%d" % int(text)) if padded else bytes
    if code in _FLOATS:
        return _FLOATS[code], lambda text: repr(float(text)).encode()
    if code in _ASCII:
        return _ASCII[code], b'"%b"'.__mod__
    if code == FIELD_TYPE.DATETIME:
        return "datetime", lambda text: b'"%b"' % text.replace(b" ", b"T")
    if code == FIELD_TYPE.TIMESTAMP:
        return "timestamp", partial(_timestamp, zone, field.name, warnings)
    if code == FIELD_TYPE.JSON or field.is_json:
        return "json", _embedded
    if code in _ALWAYS_BINARY:
        return _ALWAYS_BINARY[code], binary_json
    if field.flags & (FLAG.ENUM | FLAG.SET):
        return "enum" if field.flags & FLAG.ENUM else "set", text_json
    text, binary = _TEXTS.get(code, ("text", "blob"))
    return (binary, binary_json) if field.charsetnr == _BINARY else (text, text_json)


def _timestamp(zone: Zone, column: str, warnings: list[str], text: bytes) -> bytes:
    if (suffix := zone.suffix(text)) == b"":
        warning = (
            f'Column "{column}" holds a time whose offset is not certain, as when clocks go back, '
            "so it has none. UNIX_TIMESTAMP() gives the exact moment."
        )
        warnings += [warning] * (warning not in warnings)
    return b'"%b%b"' % (text.replace(b" ", b"T"), suffix or b"")


def _embedded(text: bytes) -> bytes:
    try:
        json.loads(text.decode(), parse_int=len, parse_constant=int)
    except ValueError:  # MariaDB's check of a JSON column can be switched off.
        return text_json(text)
    return text
