"""Parameters whose values come from the caller's identity. Their schemas say so with `x-from`."""

import re
from functools import lru_cache
from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.suggest import did_you_mean

KEYWORD = "x-from"

_PLAIN = ("user.subject", "user.name", "user.role")
_CLAIM = re.compile(r"user\.claims\.\S{1,256}")


def check_binding(source: str) -> str:
    """Return a parameter's `from`, or raise `ValueError` if no user has such a value."""
    if source not in _PLAIN and not _CLAIM.fullmatch(source):
        hint = did_you_mean(source, _PLAIN)
        raise ValueError(f"must be {', '.join(_PLAIN)} or user.claims.NAME.{hint}".rstrip("."))
    return source


def bound_parameters(schema_json: str) -> dict[str, dict[str, Any]]:
    """The schemas of a tool's bound parameters, by name. Do not change them."""
    return _split(schema_json)[0] if KEYWORD in schema_json else {}


def without_bound(schema_json: str) -> str:
    """The input schema that callers see."""
    return _split(schema_json)[1] if KEYWORD in schema_json else schema_json


@lru_cache(maxsize=4096)
def _split(schema_json: str) -> tuple[dict[str, dict[str, Any]], str]:
    try:
        schema = json_text.parse_object(schema_json)
    except json_text.JsonError:
        return {}, schema_json  # No call passes such a schema.
    if not isinstance(properties := schema.get("properties"), dict):
        return {}, schema_json
    names = [name for name, one in properties.items() if isinstance(one, dict) and KEYWORD in one]
    bound = {name: properties.pop(name) for name in names}
    if isinstance(required := schema.get("required"), list):
        schema["required"] = [name for name in required if name not in names]
    return bound, json_text.dumps(schema) if bound else schema_json
