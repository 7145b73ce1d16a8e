"""The keywords of a schema that hold values, from any OpenAPI dialect to JSON Schema 2020-12.

A keyword that is wrong is mended or left out. That may let through a call that the API refuses, but
it never blocks one that the API takes.
"""

import re
from functools import lru_cache
from typing import Any

import jsonschema_rs

from toolcrib_worker.toolkits.sources._openapi._values import (
    flag,
    listed,
    number,
    shortened,
    size_of,
    text,
    word,
)

Schema = dict[str, Any]

MAX_ENUM_BYTES = 16_000
MAX_DESCRIPTION_CHARS = 2000

_MAX_SAMPLE_BYTES = 200
_MAX_PATTERN_CHARS = 2000
_TYPES = {
    **{kind: kind for kind in ("array", "boolean", "integer", "null", "number", "object")},
    **dict.fromkeys(("string", "file", "str", "text", "date", "date-time", "datetime"), "string"),
    **dict.fromkeys(("int", "int32", "int64", "long"), "integer"),
    **dict.fromkeys(("decimal", "double", "float"), "number"),
    "bool": "boolean",
}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_LABELS = ("format", "contentEncoding", "contentMediaType")
_LITERAL = re.compile(r"/(\^.*|.*\$)/([gimsu]*)", re.DOTALL)

LIMITING = frozenset(
    {
        "type",
        "enum",
        "const",
        "pattern",
        "multipleOf",
        "uniqueItems",
        "x-kubernetes-int-or-string",
    }.union(_COUNTS, _LABELS, _BOUNDS, _BOUNDS.values())
)


def types_of(raw: Schema) -> list[str]:
    """Empty if it names none, or one that is not known."""
    if word(raw.get("format")) == "int-or-string" or flag(raw.get("x-kubernetes-int-or-string")):
        return ["string", "integer"]
    said = raw.get("type")
    types = [_TYPES.get("null" if kind is None else word(kind), "") for kind in listed(said)]
    return list(dict.fromkeys(types)) if all(types) else []


def limits(raw: Schema, *, nullable: bool) -> Schema:
    schema: Schema = {}
    types = types_of(raw)
    if types and nullable and "null" not in types:
        types.append("null")
    if types:
        schema["type"] = types if len(types) > 1 else types[0]
    if len(raw) == 1 and "type" in raw and word(raw["type"]) != "file":
        return schema
    options = [raw["const"]] if "const" in raw else raw.get("enum")
    if options and isinstance(options, list) and not enum_is_for_items(raw):
        options = [_as_type(option, types) for option in options]
        options += [None] if nullable and None not in options else []
        if size_of(options) <= MAX_ENUM_BYTES:
            schema["enum"] = list({repr(option): option for option in options}.values())
    for keyword in _LABELS:
        if label := text(raw.get(keyword)):
            schema[keyword] = label[:100]
    if word(raw.get("type")) == "file":
        schema["format"] = "binary"
    if "pattern" in raw and (pattern := usable_pattern(text(raw["pattern"]))):
        schema["pattern"] = pattern
    if flag(raw.get("uniqueItems")):
        schema["uniqueItems"] = True
    return schema | _numbers(raw)


def enum_is_for_items(raw: Schema) -> bool:
    """Authors often put it on the array, which then nothing could satisfy."""
    options = raw.get("enum")
    on_array = isinstance(options, list) and types_of(raw) == ["array"]
    return on_array and not any(isinstance(option, list) for option in listed(options))


def _numbers(raw: Schema) -> Schema:
    found: Schema = {}
    for keyword in _COUNTS:
        if keyword in raw and isinstance(count := number(raw[keyword]), int) and 0 <= count < 2**63:
            found[keyword] = count
    for inclusive, exclusive in _BOUNDS.items():
        if inclusive in raw or exclusive in raw:
            bound, strict = number(raw.get(inclusive)), number(raw.get(exclusive))
            if strict is None and flag(raw.get(exclusive)):
                bound, strict = None, bound
            both = {inclusive: bound, exclusive: strict}
            found |= {keyword: value for keyword, value in both.items() if value is not None}
    if "multipleOf" in raw and (step := number(raw["multipleOf"])) and step > 0:
        found["multipleOf"] = step
    return found


@lru_cache(maxsize=4096)
def usable_pattern(pattern: str) -> str:
    """The pattern as the gateway's validator can take it, or nothing."""
    if literal := _LITERAL.fullmatch(pattern):
        pattern = "" if literal[2].strip("gu") else literal[1]
    if len(pattern) > _MAX_PATTERN_CHARS:
        return ""
    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return ""
    return pattern


def notes(raw: Schema, limited: Schema) -> Schema:
    """What a schema tells a reader without limiting the value. `limited` is what does."""
    found: Schema = {}
    description = text(raw.get("description")).strip()
    if "pattern" not in limited and (pattern := text(raw.get("pattern"))):
        description = f"{description} It must match {pattern}".lstrip()
    if description:
        found["description"] = shortened(description, MAX_DESCRIPTION_CHARS)
    types = listed(limited.get("type"))
    if (default := raw.get("default")) is not None and size_of(default) <= _MAX_SAMPLE_BYTES:
        found["default"] = _as_type(default, types)
    samples = raw["examples"] if isinstance(raw.get("examples"), list) else [raw.get("example")]
    sample = text(samples[0]) if samples and "enum" not in limited else ""
    if 0 < len(sample) <= _MAX_SAMPLE_BYTES and "string" in types:
        found["examples"] = [sample]
    if flag(raw.get("deprecated")):
        found["deprecated"] = True
    # The audit log masks what is write-only.
    if flag(raw.get("writeOnly")) or limited.get("format") == "password":
        found["writeOnly"] = True
    return found


def _as_type(value: Any, types: list[str]) -> Any:
    """`1.10` where text is wanted is "1.10", and "5" where a number is wanted is 5."""
    if value is None or isinstance(value, dict | list) or not types:
        return value
    if isinstance(value, str):
        if "string" in types:
            return text(value)
    elif (isinstance(value, int) and not isinstance(value, bool) and "integer" in types) or (
        "boolean" if isinstance(value, bool) else "number"
    ) in types:
        return value
    if not {"integer", "number"}.isdisjoint(types) and (found := number(value)) is not None:
        return found
    if "boolean" in types and (truth := flag(value)) is not None:
        return truth
    return text(value) if "string" in types else value
