"""Values between JSON and a script. Numbers keep their digits both ways."""

import json
import math
from datetime import date, time
from decimal import Decimal
from typing import Any

from toolcrib_worker import RawJson

_MAX_SIZE = 16 * 1024 * 1024
_MAX_DEPTH = 100
_VALUE_SIZE = 8
"""Counted for each value, beside the length of its text."""


def to_script(data_json: str) -> Any:
    """A fraction is a float, or a `Decimal` if a float would change it."""
    return json.loads(data_json, parse_float=_fraction)


def _fraction(text: str) -> float | Decimal:
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else Decimal(text)


def from_script(value: Any) -> Any:
    """Raises `TypeError` or `ValueError`.

    A script can make a huge value in little memory by repeating a list, so the size is counted.
    """
    room = _MAX_SIZE

    def convert(value: Any, depth: int) -> Any:
        nonlocal room
        room -= _VALUE_SIZE + (len(value) if isinstance(value, str) else 0)
        if room < 0 or depth > _MAX_DEPTH:
            raise ValueError("it is too large or too deep for JSON")
        match value:
            case float() | Decimal() if not _is_finite(value):
                raise ValueError(f"JSON has no {value}")
            case None | bool() | str() | float():
                return value
            case int() | Decimal():
                room -= len(text := str(value))
                return RawJson(text) if isinstance(value, Decimal) else value
            case date() | time():
                return value.isoformat()
            case list() | tuple() | set() | frozenset():
                return [convert(item, depth + 1) for item in value]
            case dict():
                members = {_key(convert(k, depth)): convert(v, depth + 1) for k, v in value.items()}
                if len(members) < len(value):
                    raise ValueError("two keys of a dict are the same as text")
                return members
        raise TypeError("JSON holds only numbers, strings, dates, lists and dicts")

    return convert(value, 0)


def _is_finite(number: float | Decimal) -> bool:
    return number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)


def _key(key: Any) -> str:
    if isinstance(key, list):
        raise TypeError("a dict's keys must be strings or numbers")
    if isinstance(key, RawJson):
        return key.text
    return key if isinstance(key, str) else json.dumps(key)
