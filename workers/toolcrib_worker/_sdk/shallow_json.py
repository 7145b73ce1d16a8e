"""Reading a tool's JSON only as deeply as its output schema looks."""

import contextlib
from functools import lru_cache
from typing import Any

import msgspec
import orjson

from toolcrib._formats import json_text

_WORTH_SKIMMING = 4096
_ANNOTATIONS = {"$schema", "title", "description"}
_EMPTY: dict[bytes, Any] = {b"[": [], b"{": {}}
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
"""It checks the whole text's syntax, in a sixth of the time that building the values takes."""


def read_for_checking(text: str, schema_json: str) -> Any:
    """A value that fits the schema exactly if the text does. Raises `JsonError`."""
    if len(text) > _WORTH_SKIMMING and (opaque := _opaque_members(schema_json)):
        with contextlib.suppress(ValueError, RecursionError):  # A full reading says what is wrong.
            return {name: _member(raw, name in opaque) for name, raw in _members(text).items()}
    try:
        return orjson.loads(text)  # It may round a huge number, but the text is what is sent on.
    except orjson.JSONDecodeError:
        if not schema_json:  # Nothing will compute with its numbers, so they may have any size.
            with contextlib.suppress(ValueError, RecursionError):
                return msgspec.json.decode(text, type=msgspec.Raw)
        return json_text.parse(text, decimals=True)


def _member(raw: msgspec.Raw, opaque: bool) -> Any:
    text = memoryview(raw)
    start = bytes(text[:1])
    return _EMPTY[start] if opaque and start in _EMPTY else orjson.loads(text)


@lru_cache(maxsize=1024)
def _opaque_members(schema_json: str) -> frozenset[str]:
    """Those of which the schema asks nothing but their type."""
    schema = json_text.loads(schema_json or "{}")
    if not schema.keys() <= {*_ANNOTATIONS, "type", "properties", "required"}:
        return frozenset()
    return frozenset(
        name
        for name, member in schema.get("properties", {}).items()
        if isinstance(member, dict) and member.keys() <= {*_ANNOTATIONS, "type"}
    )
