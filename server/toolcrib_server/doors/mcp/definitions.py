"""A tool's definition as MCP has it."""

from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from toolcrib import ToolDefinition
from toolcrib._formats import json_text
from toolcrib._formats.bindings import without_bound
from toolcrib._formats.schema import subschemas

WRAPPER = "result"
"""Structured content is an object. Any other data goes under this key."""


class OutputSchema(NamedTuple):
    text: str
    wraps: bool


def define(name: str, tool: ToolDefinition) -> dict[str, Any]:
    definition = {
        "name": name,
        "description": tool.description or tool.title or tool.name,
        "inputSchema": orjson.Fragment(_input_schema(without_bound(tool.input_schema_json))),
        "annotations": {
            "readOnlyHint": tool.read_only and not tool.destructive,
            "destructiveHint": tool.destructive,
            "idempotentHint": tool.idempotent,
            "openWorldHint": tool.side_effects == "external",
        },
    }
    if tool.title:
        definition["title"] = tool.title
    if output := output_schema(tool.output_schema_json, tool.streaming):
        definition["outputSchema"] = orjson.Fragment(output.text)
    return definition


@lru_cache(maxsize=4096)
def _input_schema(schema_json: str) -> str:
    """One that clients would refuse fails their whole list. Calls are checked by the original."""
    return json_text.dumps(_as_object(_read(schema_json) or {}))


@lru_cache(maxsize=4096)
def output_schema(schema_json: str, streaming: bool) -> OutputSchema | None:
    """The schema of the structured content, given that of the data or of each chunk."""
    if not (schema := _read(schema_json)):
        return None
    if schema.get("type") == "object" and not streaming:
        return OutputSchema(json_text.dumps(_as_object(schema)), wraps=False)
    dialect = {"$schema": schema.pop("$schema")} if "$schema" in schema else {}
    if "$id" not in schema:
        _move_references(schema, f"#/properties/{WRAPPER}{'/items' if streaming else ''}")
    data = {"type": "array", "items": schema} if streaming else schema
    wrapped = {"type": "object", "properties": {WRAPPER: data}, "required": [WRAPPER]}
    return OutputSchema(json_text.dumps(dialect | wrapped), wraps=True)


def _read(schema_json: str) -> dict[str, Any] | None:
    try:
        return json_text.parse_object(schema_json)
    except json_text.JsonError:
        return None


def _as_object(schema: dict[str, Any]) -> dict[str, Any]:
    schema["type"] = "object"
    properties = schema.get("properties")
    schema["properties"] = {
        name: member if isinstance(member, dict) else {} if member else {"not": {}}
        for name, member in (properties.items() if isinstance(properties, dict) else ())
    }
    required = schema.get("required", [])
    if not (isinstance(required, list) and all(isinstance(name, str) for name in required)):
        del schema["required"]
    return schema


def _move_references(schema: dict[str, Any], new_root: str) -> None:
    for node in subschemas(schema):
        reference = node.get("$ref")
        if isinstance(reference, str) and (reference == "#" or reference.startswith("#/")):
            node["$ref"] = new_root + reference[1:]
