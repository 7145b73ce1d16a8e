"""The keywords of a schema that hold values: which apply to a type, and which are safe to send."""

import re
from decimal import Decimal
from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.shape import type_name

Schema = dict[str, Any]

NUMBER_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_OF_TYPE = {
    "string": ("format", "pattern", "minLength", "maxLength", "contentEncoding"),
    "integer": NUMBER_BOUNDS,
    "number": NUMBER_BOUNDS,
    "array": ("minItems", "maxItems", "uniqueItems", "prefixItems", "contains"),
    "object": (
        *("minProperties", "maxProperties", "dependentRequired", "dependentSchemas"),
        *("patternProperties", "propertyNames"),
    ),
}
_OF_ANY_TYPE = ("not", "if", "then", "else")
CONSTRAINTS = frozenset(_OF_ANY_TYPE).union(*_OF_TYPE.values())
ANNOTATIONS = ("description", "default", "examples", "deprecated")

_EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_LARGEST_EXACT = 2**53
_LONGEST_PATTERN = 200
_PLAIN_PATTERN = re.compile(
    r"""(?:
        \\[dDsSwW.\\/^$|?*+(){}\[\]]
      | \(\?: | \((?!\?) | \)
      | \[ (?:\\[dsw.\\/^\[\]-] | (?!--|&&|~~|\|\|)[^\\\[\]])+ \]
      | (?:[?*+] | \{\d{1,3}(?:,\d{0,3})?\}) (?!\+)
      | [^\\\[\](){}?*+]
    )*+""",
    re.VERBOSE,
)


def types_of(value: Any) -> set[str]:
    """The JSON Schema types that a value has."""
    whole = type_name(value) == "integer" or (isinstance(value, float) and value.is_integer())
    return {"integer", "number"} if whole else {type_name(value)}


def annotations(parts: list[Schema]) -> Schema:
    """The outermost of each annotation."""
    return {key: part[key] for part in reversed(parts) for key in ANNOTATIONS if key in part}


def constraints(parts: list[Schema], kind: str) -> Schema:
    """What these schemas together ask of a value of this type."""
    found: Schema = {}
    for part in parts:
        for keyword in (*_OF_TYPE.get(kind, ()), *_OF_ANY_TYPE):
            value = part.get(keyword, False)
            if value is False or (value is True and keyword in NUMBER_BOUNDS):
                continue
            if keyword in _EXCLUSIVE and part.get(_EXCLUSIVE[keyword]) is True:  # As in draft 4.
                keyword = _EXCLUSIVE[keyword]
            if keyword not in found:
                found[keyword] = value
            elif "number" in types_of(value) & types_of(found[keyword]):
                tighter = max if "min" in keyword.lower() else min
                found[keyword] = tighter(found[keyword], value)
    return found


def allowed_values(parts: list[Schema]) -> list[Any] | None:
    """The values that every `enum` and `const` has, if there is either."""
    lists = [[part["const"]] for part in parts if "const" in part]
    lists += [part["enum"] for part in parts if isinstance(part.get("enum"), list)]
    if not lists:
        return None
    common = set.intersection(*(set(map(identity, values)) for values in lists))
    return list({key: value for value in lists[0] if (key := identity(value)) in common}.values())


def identity(value: Any) -> object:
    """A key under which 1 equals 1.0, and not True."""
    if isinstance(value, dict | list):
        return ("container", json_text.canonical(value))
    return Decimal(repr(value)) if "number" in types_of(value) else (type_name(value), value)


def is_portable(keyword: str, value: Any) -> bool:
    """Whether every SDK and provider carries this value unchanged, and none chokes on it."""
    if keyword == "pattern":
        return isinstance(value, str) and _is_plain_pattern(value)
    return all(map(_is_exact_scalar, value)) if keyword == "enum" else _is_exact_scalar(value)


def _is_exact_scalar(value: Any) -> bool:
    if isinstance(value, float) and Decimal(repr(value)) != Decimal(float.__repr__(value)):
        return False
    if isinstance(value, int | float):
        return abs(value) <= _LARGEST_EXACT
    return not isinstance(value, dict | list)


def _is_plain_pattern(pattern: str) -> bool:
    """Providers compile patterns with different engines. This is the syntax that all of them read.

    It leaves out lookaround, backreferences, flags and `\\p{...}`.
    """
    if len(pattern) > _LONGEST_PATTERN or not (pattern.isascii() and pattern.isprintable()):
        return False
    try:
        return bool(_PLAIN_PATTERN.fullmatch(pattern) and re.compile(pattern))
    except re.error:
        return False
