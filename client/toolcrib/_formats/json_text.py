"""JSON that changes no value on its way in or out.

orjson reads integers past 64 bits as floats and writes NaN as null, and the standard library
accepts duplicate keys and rounds long fractions. These functions use each where it is exact.
"""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from enum import Enum
from itertools import islice
from typing import Any, NoReturn, Self

import orjson

from toolcrib._protocol.limits import MAX_DEPTH

MAX_INTEGER_DIGITS = 4300
"""Python's own limit, past which reading an integer takes quadratic time."""

MAX_VALUES = 10_000
"""Keys and values in a text that is read on the event loop. They decide its cost, not its bytes."""

MAX_PROMPT_VALUES = 100_000

_KEY_OR_VALUE = re.compile(
    r'(?:"(?:[^"\\]++|\\.)*+"?|[^\s",:\[\]{}]++|.)[\s,:\]}]*+', re.DOTALL | re.ASCII
)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")

_REMEDIES = {
    **dict.fromkeys(("//", "/*", "#"), "remove the comment"),
    **dict.fromkeys(("'", "\u201c"), "use straight double quotes"),
    "```": "remove the Markdown fence",
}
"""What to do about text that people and models often take for JSON, by how it starts."""


class JsonError(ValueError):
    """Text that is not acceptable JSON, or a value that JSON cannot hold."""


class ExactFloat(float):
    """A float that remembers the digits it was written with, and is written with them again."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)


def _read_float(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else ExactFloat(text)


def read_decimal(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("NaN")
    # Exact arithmetic on 1e999999999, as for `multipleOf`, would take all memory.
    if not number.is_finite() or max(len(text), abs(number.adjusted())) > MAX_INTEGER_DIGITS:
        raise JsonError(_LONG_NUMBER)
    return number


def _refuse_constant(name: str) -> NoReturn:
    raise JsonError(f'{name} is not JSON; send it as the string "{name}"')


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise JsonError(f"the key {json.dumps(key[:100])} appears twice; keep one")
            seen.add(key)
    return members


def _strict(read_float: Callable[[str], Any]) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_float=read_float, parse_constant=_refuse_constant, object_pairs_hook=_unique_keys
    )


_LONG_NUMBER = f"a number has more than {MAX_INTEGER_DIGITS} digits; send it as a string"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; flatten it"
_TRUSTING = json.JSONDecoder(parse_float=_read_float)
_TRUSTING_LONG = json.JSONDecoder(parse_float=_read_float, parse_int=lambda t: int(Decimal(t)))
_STRICT = _strict(_read_float)
_STRICT_DECIMAL = _strict(read_decimal)


def _decode(decoder: json.JSONDecoder, text: str) -> Any:
    """`decode` looks for spaces at both ends, which takes longer than reading a short object."""
    if text[:1] == "{" and text[-1] == "}":
        value, end = decoder.raw_decode(text)
        if end == len(text):
            return value
    return decoder.decode(text)


def loads(text: str) -> Any:
    """Read JSON that was already checked. Every number keeps its digits."""
    try:
        return _decode(_TRUSTING, text)
    except json.JSONDecodeError:
        raise
    except ValueError:  # An integer past Python's limit on digits.
        return _TRUSTING_LONG.decode(text)


def check_count(text: str, limit: int = MAX_VALUES) -> str:
    """Return `text`, unless it has more than `limit` keys and values. None of them is built."""
    if len(text) > limit and next(islice(_KEY_OR_VALUE.finditer(text), limit, None), None):
        raise JsonError(f"it has more than {limit:,} keys and values; send fewer")
    return text


def parse(text: str, *, decimals: bool = False) -> Any:
    """Read a caller's JSON, refusing what two readers could understand differently.

    With `decimals`, fractions are `Decimal`, which is what schema validation takes.
    """
    try:
        value = _decode(_STRICT_DECIMAL if decimals else _STRICT, text)
    except json.JSONDecodeError as error:
        raise JsonError(_explain(error)) from None
    except RecursionError:
        raise JsonError(_TOO_DEEP) from None
    except JsonError:
        raise
    except ValueError:
        raise JsonError(_LONG_NUMBER) from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(value)
    if "\\u" in text and _SURROGATE_ESCAPE.search(text):
        check_unicode(json.dumps(value, ensure_ascii=False, default=str))
    return value


def _explain(error: json.JSONDecodeError) -> str:
    cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    ahead = error.doc[error.pos : error.pos + 3]
    # Since 3.13, Python points at the comma and names it. Before, it points at the bracket.
    if "trailing comma" in error.msg or (
        ahead.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(",")
    ):
        return f"{cause}; remove the trailing comma"
    remedy = next((text for start, text in _REMEDIES.items() if ahead.startswith(start)), None)
    return f"{cause}; {remedy}" if remedy else cause


def parse_object(text: str, *, decimals: bool = False) -> dict[str, Any]:
    """Like `parse`, for arguments and settings: an object, with no text standing for `{}`."""
    if not text or text.isspace():
        return {}
    value = parse(text, decimals=decimals)
    if not isinstance(value, dict):
        raise JsonError('it must be an object, such as {"name": "value"}')
    return value


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise JsonError(_TOO_DEEP)


def check_unicode(text: str) -> str:
    """Return `text`, unless UTF-8 cannot hold it."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise JsonError("a string holds half of a surrogate pair; send whole characters") from None
    return text


def _refuse(value: object) -> NoReturn:
    raise JsonError(f"JSON cannot hold a value of type {type(value).__name__}")


def _refuse_non_finite(number: float) -> NoReturn:
    _refuse_constant(json.dumps(float(number)))


def _convert_argument(value: object) -> Any:
    if isinstance(value, Decimal):
        if value.is_nan():  # float() raises on a signalling one.
            return math.nan
        return ExactFloat(str(value)) if value.is_finite() else float(value)
    return _refuse(value)


def dumps(
    value: Any,
    *,
    convert: Callable[[Any], Any] = _convert_argument,
    non_finite: Callable[[float], str] = _refuse_non_finite,
) -> str:
    """Write compact JSON.

    `convert` turns a value of an unknown type into a known one; by default it makes a `Decimal` a
    number and refuses the rest. `non_finite` gives the JSON text for NaN and the infinities.
    """

    def quickly(unknown: Any) -> Any:
        known = unknown if isinstance(unknown, ExactFloat) else convert(unknown)
        if isinstance(known, ExactFloat):
            return orjson.Fragment(repr(known))
        if _has_non_finite(known):
            raise TypeError
        return known

    try:
        text = orjson.dumps(value, default=quickly, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    except TypeError:
        pass  # A long integer, a key that is no string, or a fault that the slow way will name.
    else:
        if b"null" not in text or not _has_non_finite(value):
            return text.decode()
    return _Writer(convert, non_finite).write(value)


def canonical(value: Any) -> str:
    """One text for equal values: keys sorted, no spaces, and each number as it was written."""
    return _Writer(_convert_argument, _refuse_non_finite, sort_keys=True).write(value)


def _has_non_finite(value: Any) -> bool:
    pending = [value]
    while pending:
        item = pending.pop()
        if type(item) is float:
            if not math.isfinite(item):
                return True
        elif isinstance(item, dict):
            pending.extend(item.values())
        elif isinstance(item, list | tuple):
            pending.extend(item)
    return False


@dataclasses.dataclass
class _Writer:
    """The slow way, which handles everything."""

    convert: Callable[[Any], Any]
    non_finite: Callable[[float], str]
    sort_keys: bool = False

    def write(self, value: Any) -> str:
        try:
            return check_unicode(self._value(value))
        except RecursionError:
            raise JsonError("it contains itself, or is nested too deeply") from None

    def _value(self, value: Any) -> str:
        if isinstance(value, Enum):
            return self._value(value.value)
        if value is None or isinstance(value, bool | str):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, int):
            return format(Decimal(value), "f")
        if isinstance(value, ExactFloat):
            return repr(value)
        if isinstance(value, float):
            return float.__repr__(value) if math.isfinite(value) else self.non_finite(value)
        if isinstance(value, list | tuple):
            return "[" + ",".join([self._value(item) for item in value]) + "]"
        if isinstance(value, Mapping):
            members = [(self._key(key), self._value(item)) for key, item in value.items()]
            if len(dict(members)) < len(members):
                _unique_keys([(json.loads(key), item) for key, item in members])
            ordered = sorted(members) if self.sort_keys else members
            return "{" + ",".join([f"{key}:{item}" for key, item in ordered]) + "}"
        try:  # Dates, times and UUIDs.
            return orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS).decode()
        except TypeError:
            return self._value(self.convert(value))

    def _key(self, key: Any) -> str:
        text = self._value(key)
        return text if text.startswith('"') else json.dumps(text)
