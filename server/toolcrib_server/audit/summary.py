"""What a write came to, in a line.

A result may hold a secret that nothing marks, such as a key that the call has made. So of its
strings, only identifiers and states are kept.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

from toolcrib._formats import json_text
from toolcrib._protocol.limits import describe_size
from toolcrib_server.audit.masking import mask
from toolcrib_server.identity.redaction import Redactor

_MAX_READ_CHARS = 16 * 1024
_MAX_COUNTED_CHARS = 2 * 1024 * 1024
_MOST_MEMBERS = 8
_MAX_VALUE_CHARS = 64
_AFFECTED = re.compile(r'\{"affected":(\d{1,20})[,}]')
_TELLING = re.compile(r"id|status|state|command|path|name")


def summarise_result(data_json: str, redact: Redactor) -> str:
    if len(data_json) > _MAX_READ_CHARS:
        opening = _count_in(data_json) or f"{describe_size(len(data_json))} of data"
        return opening + ", committed: false" * data_json.endswith('"committed":false}')
    try:
        data = json_text.parse(mask(data_json).text) if data_json else None
    except (ValueError, RecursionError):
        return ""
    if not isinstance(data, dict):
        return "" if data is None else _brief(data)
    return redact(", ".join(islice(_members(_total(data) | data), _MOST_MEMBERS)))


def _count_in(data_json: str) -> str:
    """Of a result that is too large to read whole."""
    if count := _AFFECTED.match(data_json):
        return f"affected: {count[1]}"
    if data_json.startswith('{"results":[') and len(data_json) <= _MAX_COUNTED_CHARS:
        with suppress(ValueError):
            return "".join(_members(_total(orjson.loads(data_json))))
    return ""


def _total(data: dict[str, Any]) -> dict[str, int]:
    """Of a transaction's statements."""
    steps = data["results"] if isinstance(data.get("results"), list) else []
    counts = [step.get("affected") if isinstance(step, dict) else None for step in steps]
    known = [count for count in counts if isinstance(count, int)]
    return {"affected": sum(known)} if counts and known == counts else {}


def _members(data: dict[str, Any], within: str = "") -> Iterator[str]:
    for key, value in data.items():
        name = within + key[:_MAX_VALUE_CHARS]
        if isinstance(value, dict):
            yield from () if within else _members(value, f"{name}.")
        elif isinstance(value, str):
            if _TELLING.fullmatch(key) and len(value) <= _MAX_VALUE_CHARS:
                yield f"{name}: {value}"
        elif value is not None:
            yield f"{name}: {_brief(value)}"


def _brief(value: Any) -> str:
    if isinstance(value, str | list):
        unit = "character" if isinstance(value, str) else "item"
        return f"{len(value):,} {unit}{'s' * (len(value) != 1)}"
    return json_text.dumps(value)[:_MAX_VALUE_CHARS]
