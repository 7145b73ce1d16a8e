"""A document's values as their authors meant them. Real documents get types and case wrong."""

import json
import re
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,999}\.?[0-9]{0,999}|\.[0-9]{1,999})(?:[eE][+-]?[0-9]{1,3})?")
_ENCODER = json.JSONEncoder(default=str)
_FLAGS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    """One value where a list belongs is a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text(value: Any) -> str:
    """A scalar as it was written, less any half of a surrogate pair. Empty for anything else."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | Decimal) else ""


def word(value: Any) -> str:
    """One of a fixed set of words, such as a type or a style, for comparing."""
    return text(value).strip().lower()


def flag(value: Any) -> bool | None:
    return value if value is None or isinstance(value, bool) else _FLAGS.get(word(value))


def number(value: Any) -> int | Decimal | None:
    if not _NUMBER.fullmatch(digits := text(value).strip()):
        return None
    found = Decimal(digits)
    return int(found) if found == found.to_integral_value() and found.adjusted() < 40 else found


def shortened(prose: str, most: int) -> str:
    return prose if len(prose) <= most else prose[: most - 3].rstrip() + "..."


def size_of(value: Any) -> int:
    """Its bytes as JSON, at the most that a client would write on one line."""
    return len(_ENCODER.encode(value))
