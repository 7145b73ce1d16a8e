"""A tool's definition as MCP has it."""

from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from toolcrib import ToolDefinition
from toolcrib._formats import json_text
from toolcrib._formats.bindings import without_bound
from toolcrib._formats.schema import subschemas
from toolcrib._schemas import aliases, dialects
from toolcrib._schemas.names import is_legal
from toolcrib._schemas.outline import Outline, outline_of
from toolcrib_server.catalog.view import View
from toolcrib_server.sharing.processes import ProcessPool

WRAPPER = "result"
"""Structured content is an object. Any other data goes under this key."""

_NOT_AT_THE_ROOT = frozenset({"anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"})
_MAX_SCHEMAS = 20_000
_MAX_INSTRUCTIONS_CHARS = 32_000


class OutputSchema(NamedTuple):
    text: str
    wraps: bool


class InputSchema(NamedTuple):
    """One that a client or its model's provider would refuse fails the whole request."""

    text: str
    aliases: dict[str, str]
    """By the tool's own names."""


_input_schemas: dict[str, InputSchema] = {}


async def input_schema(tool: ToolDefinition, processes: ProcessPool) -> InputSchema:
    """As it is listed. Calls are checked by the original."""
    if (found := _input_schemas.get(tool.input_schema_json)) is None:
        found = await processes.read(_portable, without_bound(tool.input_schema_json))
        if len(_input_schemas) >= _MAX_SCHEMAS:
            del _input_schemas[next(iter(_input_schemas))]
        _input_schemas[tool.input_schema_json] = found
    return found


def _portable(schema_json: str) -> InputSchema:
    schema = _read(schema_json) or {}
    members = (node.get("properties") for node in subschemas(schema))
    names = (name for each in members if isinstance(each, dict) for name in each)
    if _NOT_AT_THE_ROOT.isdisjoint(schema) and all(map(is_legal, names)):
        return InputSchema(json_text.dumps(_as_object(schema)), {})
    outline = Outline(schema_json)
    return InputSchema(json_text.dumps(dialects.with_references(outline)), outline.aliases)


def without_aliases(arguments_json: str, schema_json: str) -> str:
    """Raises `JsonError`."""
    return aliases.restore(arguments_json, outline_of(without_bound(schema_json)), strict=False)


def define(name: str, tool: ToolDefinition, input_schema_json: str) -> dict[str, Any]:
    definition = {
        "name": name,
        "description": tool.description or tool.title or tool.name,
        "inputSchema": orjson.Fragment(input_schema_json),
        "annotations": {
            "readOnlyHint": tool.read_only and not tool.destructive,
            "destructiveHint": tool.destructive or (tool.composite and not tool.read_only),
            "idempotentHint": tool.idempotent,
            "openWorldHint": tool.open_world or tool.side_effects == "external",
        },
    }
    if tool.title:
        definition["title"] = tool.title
    if output := output_schema(tool.output_schema_json, tool.streaming):
        definition["outputSchema"] = orjson.Fragment(output.text)
    return definition


def instructions(view: View) -> dict[str, str]:
    """The member of a greeting that has those of the caller's configurations, if any has some."""
    parts = []
    for name, entry in view.entries.items():
        if tool := next((t for t in entry.visible_tools() if t.instructions), None):
            parts.append(f"About the tools of {name} ({name}__*):\n{tool.instructions}")
    return {"instructions": "\n\n".join(parts)[:_MAX_INSTRUCTIONS_CHARS]} if parts else {}


@lru_cache(maxsize=4096)
def output_schema(schema_json: str, streaming: bool) -> OutputSchema | None:
    """The schema of the structured content, given that of the data or of each chunk."""
    if not (schema := _read(schema_json)):
        return None
    for node in subschemas(schema):
        # Nothing here checks a format, and the TypeScript client throws on a value that breaks one.
        if isinstance(kind := node.pop("format", None), str):
            dialects.describe(node, f"(format: {kind})")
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
