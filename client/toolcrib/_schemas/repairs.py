"""Repairing the slips in arguments whose meaning is certain.

Only a value of a type that its schema does not take is changed: a null for an optional argument is
left out, JSON in a string is read, and `7.0` for an integer is `7`. The outline allows at least
what the schema does, so a value that was right stays as it is.
"""

import contextlib
import re
from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.schema import validator_for
from toolcrib._formats.shape import type_name
from toolcrib._protocol.models import Problem
from toolcrib._schemas.outline import Node, outline_of

_MAYBE_WHOLE = re.compile(r"[0-9](?:\.0+|[eE][+-]?[0-9]+)\s*[,\]}]")
_MAYBE_JSON = re.compile(r"\s*(?:[-\[{0-9]|true|false)")


def check(
    text: str, value: dict[str, Any], schema_json: str, *, scalars: bool = False
) -> tuple[str, list[Problem]]:
    """The text that is to run, and what is still wrong with it. Raises `SchemaError`.

    Args:
        value: `text`, parsed with decimals.
        scalars: Whether a string may also stand for a number or a boolean.
    """
    validator = validator_for(schema_json)
    problems = validator.problems(value)
    # JSON Schema takes `7.0` for an integer, and most of what is behind a tool does not.
    suspect = problems or ("integer" in schema_json and _MAYBE_WHOLE.search(text))
    if suspect and (repaired := repair(text, schema_json, scalars=scalars)) is not text:
        return repaired, validator.problems(json_text.parse_object(repaired, decimals=True))
    return text, problems


def repair(text: str, schema_json: str, *, scalars: bool = False, all_nulls: bool = False) -> str:
    """An object's JSON with its slips repaired, or `text` itself if it has none.

    A null within an argument stays, unless `all_nulls`: in a filter or a patch it means something.
    """
    repairer, outline = _Repairer(scalars, all_nulls), outline_of(schema_json)
    with contextlib.suppress(json_text.JsonError, RecursionError):
        value = repairer.repair(json_text.parse_object(text), outline.forms)
        if repairer.changed:
            json_text.parse(repaired := json_text.dumps(value))  # It may have become too deep.
            return repaired
    return text


def _leaves(places: list[Node | bool | None]) -> list[Node]:
    """What a value may be in any of these places. A node without a type takes anything."""
    nodes = (place if isinstance(place, Node) else Node() for place in places if place is not False)
    return list(dict.fromkeys(leaf for node in nodes for leaf in node.leaves))


class _Repairer:
    def __init__(self, scalars: bool, all_nulls: bool) -> None:
        self.changed = False
        self._all_nulls = all_nulls
        self._at_root = True
        self._quotable = {"array", "object", *(("integer", "number", "boolean") if scalars else ())}

    def repair(self, value: Any, leaves: list[Node]) -> Any:
        types = {leaf.type for leaf in leaves}
        if "" in types:
            return value
        if isinstance(value, str) and "string" not in types and _MAYBE_JSON.match(value):
            value = self._unquoted(value, types)
        if isinstance(value, float) and "integer" in types and "number" not in types:
            return self._whole(value)
        if isinstance(value, list) and "array" in types:
            items = _leaves([leaf.items for leaf in leaves if leaf.type == "array"])
            return [self.repair(item, items) for item in value]
        if isinstance(value, dict) and "object" in types:
            return self._members(value, [leaf for leaf in leaves if leaf.type == "object"])
        return value

    def _members(self, value: dict[str, Any], forms: list[Node]) -> dict[str, Any]:
        repaired = {}
        drops_nulls, self._at_root = self._at_root or self._all_nulls, False
        for name, member in value.items():
            declaring = [form for form in forms if name in form.properties]
            open_forms = [form for form in forms if form.rest and name not in form.properties]
            leaves = _leaves(
                [form.properties.get(name, form.rest) for form in declaring + open_forms]
            )
            optional = drops_nulls and any(name not in form.required for form in declaring)
            if (
                member is None
                and optional
                and all(leaf.type not in ("", "null") for leaf in leaves)
            ):
                self.changed = True
            else:
                repaired[name] = self.repair(member, leaves) if leaves else member
        return repaired

    def _unquoted(self, text: str, types: set[str]) -> Any:
        with contextlib.suppress(json_text.JsonError):
            kind = type_name(inner := json_text.parse(text))
            if kind in self._quotable and (
                kind in types or (kind == "integer" and "number" in types)
            ):
                self.changed = True
                return inner
        return text

    def _whole(self, number: float) -> float:
        exact = json_text.read_decimal(repr(number))
        if exact != exact.to_integral_value():
            return number
        self.changed = True
        return int(exact)
