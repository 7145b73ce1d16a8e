"""A tool's schemas as a Python signature, for a model to read."""

import json
import keyword
import textwrap
from typing import Any

from toolcrib import ToolDefinition
from toolcrib_worker import follow_ref, to_json

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MAX_DEPTH = 5
_MOST_TYPES = 400
"""Written out for one schema. Past that, or that deep, a type is `Any`."""
_MOST_CHOICES = 50


def signature(tool: ToolDefinition) -> str:
    types = _Types(tool.input_schema)
    members = types.members(tool.input_schema)
    returns = _Types(tool.output_schema).of(tool.output_schema)
    returns = f"list[{returns}]" if tool.streaming else returns
    if all(map(_is_name, [*tool.path.split("."), *members])):
        parameters = [
            f"{name}: {types.of(schema)}" + ("" if needed else f" = {_default(schema)}")
            for name, (schema, needed) in members.items()
        ]
        head = f"async def tools.{tool.path}({', '.join(['*', *parameters] if members else [])})"
    else:
        head = f"async def call_tool({json.dumps(tool.path)}, {types.of(tool.input_schema)})"
    notes = [
        f"{name}: {schema['description']}"
        for name, (schema, _) in members.items()
        if schema.get("description")
    ]
    about = "\n\n".join(filter(None, [tool.description or tool.title, "\n".join(notes)]))
    return f"{head} -> {returns}:\n" + textwrap.indent(f'"""{about}"""', "    ")


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _literal(value: Any) -> str:
    return repr(value) if value is None or isinstance(value, bool) else to_json(value)


def _default(schema: dict[str, Any]) -> str:
    return _literal(schema["default"]) if "default" in schema else "..."


class _Types:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._left = _MOST_TYPES

    def members(self, schema: Any, depth: int = 0) -> dict[str, tuple[dict[str, Any], bool]]:
        """Each property, and whether it is required. Those of alternatives never are."""
        schema, found = self._resolved(schema), {}
        if depth < _MAX_DEPTH and self._left > 0:
            for word in ("anyOf", "oneOf", "allOf"):
                for part in _list(schema.get(word)):
                    self._left -= 1
                    for name, (each, needed) in self.members(part, depth + 1).items():
                        found[name] = each, needed and word == "allOf"
        properties, required = schema.get("properties"), _list(schema.get("required"))
        for name, each in properties.items() if isinstance(properties, dict) else ():
            found[name] = self._resolved(each), name in required
        return found

    def of(self, schema: Any, depth: int = 0) -> str:
        schema = self._resolved(schema)
        self._left -= 1
        if depth > _MAX_DEPTH or self._left < 0:
            return "Any"
        choices = [schema["const"]] if "const" in schema else _list(schema.get("enum"))
        if 0 < len(choices) <= _MOST_CHOICES:
            return f"Literal[{', '.join(map(_literal, choices))}]"
        alternatives = _list(schema.get("anyOf")) or _list(schema.get("oneOf"))
        if alternatives and "properties" not in schema:
            return " | ".join(dict.fromkeys(self.of(each, depth + 1) for each in alternatives))
        if len(parts := _list(schema.get("allOf"))) == 1 and "properties" not in schema:
            return self.of(parts[0], depth + 1)
        kinds = schema.get("type") or ("object" if {"properties", "allOf"} & schema.keys() else "")
        return " | ".join(self._of_kind(str(k), schema, depth) for k in _list(kinds) or [kinds])

    def _of_kind(self, kind: str, schema: dict[str, Any], depth: int) -> str:
        if kind == "array":
            return f"list[{self.of(schema.get('items'), depth + 1)}]"
        if kind != "object":
            return _SCALARS.get(kind, "Any")
        if not (members := self.members(schema)):
            return f"dict[str, {self.of(schema.get('additionalProperties'), depth + 1)}]"
        entries = []
        for name, (each, needed) in members.items():
            text = self.of(each, depth + 1)
            entries.append(f"{json.dumps(name)}: {text if needed else f'NotRequired[{text}]'}")
        return f"{{{', '.join(entries)}}}"

    def _resolved(self, schema: Any) -> dict[str, Any]:
        for _ in range(_MAX_DEPTH):
            if not (isinstance(schema, dict) and isinstance(ref := schema.get("$ref"), str)):
                break
            target = follow_ref(self._root, ref)
            own = {word: value for word, value in schema.items() if word != "$ref"}
            schema = target | own if isinstance(target, dict) else own
        return schema if isinstance(schema, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
