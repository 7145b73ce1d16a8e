"""The three tools that stand in for a catalog too large to list."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import orjson

from toolcrib import ErrorCode, ToolDefinition, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.schema import summarise
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._schemas import repairs
from toolcrib_server.catalog.listing import MAX_MATCHES, list_tools
from toolcrib_server.catalog.view import View
from toolcrib_server.doors.mcp.definitions import define, input_schema
from toolcrib_server.doors.mcp.messages import members
from toolcrib_server.doors.mcp.names import CALL, READ, SEARCH, names_in
from toolcrib_server.refusal import Refusal
from toolcrib_server.sharing.processes import ProcessPool

_DEFAULT_MATCHES = 10
_MAX_QUERY_CHARS = 1000
_SUMMARY_CHARS = 300
_MAX_NAMED = 50


def _taking(required: Sequence[str], **properties: dict[str, Any]) -> str:
    schema = {"type": "object", "properties": properties, "required": required}
    return json_text.dumps(schema | {"additionalProperties": False})


_NAME = {"type": "string", "description": f"A tool's name, as {SEARCH} gave it."}
_TOOLS = {
    SEARCH: ToolDefinition(
        name=SEARCH,
        title="Search tools",
        description=(
            "Find tools that are not in this list by what they do, best match first. "
            f"Then get one's arguments with {READ}, and run it with {CALL}."
        ),
        input_schema_json=_taking(
            [],
            query={
                "type": "string",
                "maxLength": _MAX_QUERY_CHARS,
                "description": 'A few words, such as "list tables". Without it, the first tools.',
            },
            limit={
                "type": "integer",
                "minimum": 1,
                "maximum": MAX_MATCHES,
                "default": _DEFAULT_MATCHES,
            },
        ),
        side_effects="read",
        idempotent=True,
    ),
    READ: ToolDefinition(
        name=READ,
        title="Read a tool's definition",
        description=f"Get a tool's full description and its schemas. Use it before {CALL}.",
        input_schema_json=_taking(["name"], name=_NAME),
        side_effects="read",
        idempotent=True,
    ),
    CALL: ToolDefinition(
        name=CALL,
        title="Call a tool",
        description=f"Run a tool that {SEARCH} found, and get its result.",
        input_schema_json=_taking(
            ["name"],
            name=_NAME,
            arguments={
                "type": "object",
                "additionalProperties": True,
                "description": f"The tool's arguments, as {READ} describes them.",
            },
        ),
        destructive=True,
    ),
}


def definitions(view: View) -> list[dict[str, Any]]:
    search, *others = [define(name, tool, tool.input_schema_json) for name, tool in _TOOLS.items()]
    search["description"] += what_there_is(view)
    return [search, *others]


def what_there_is(view: View) -> str:
    """A model searches only for what it expects to find."""
    shown = (name for name, entry in view.entries.items() if any(entry.visible_tools()))
    named = ", ".join(islice(shown, _MAX_NAMED))
    return f" There are tools for: {named}." if named else ""


def unknown_tool(view: View, name: str) -> Refusal:
    names = names_in(view)
    hint = did_you_mean(name, map(names.of, names.visible)) or " List or search the tools."
    return Refusal(ErrorCode.UNKNOWN_TOOL, f"No tool {quote(name)}.{hint}")


async def unwrap_call(arguments_json: str, processes: ProcessPool) -> tuple[str, str]:
    """The name and the arguments that `call_tool` was given. Raises `Refusal`."""
    try:
        given = await processes.read(members, arguments_json or "{}")
    except json_text.JsonError as error:
        raise _not_json(error) from None
    inner = given.pop("arguments", "null")
    outer = ",".join(f"{json_text.dumps(key)}:{text}" for key, text in given.items())
    if inner.startswith('"{'):
        inner = await processes.read(json_text.loads, inner)
    return _checked(CALL, f"{{{outer}}}")["name"], "" if inner == "null" else inner


async def look_up(view: View, tool: str, arguments_json: str, processes: ProcessPool) -> ToolResult:
    """Serve `search_tools` or `read_tool`. Raises `Refusal`."""
    arguments, names = _checked(tool, arguments_json), names_in(view)
    if tool == READ:
        target = names.find(arguments["name"])
        if target is None or target.entry.objection(target.tool):
            raise unknown_tool(view, arguments["name"])
        schema = await input_schema(target.tool, processes)
        data = define(names.of(target), target.tool, schema.text)
    else:
        limit = arguments.get("limit", _DEFAULT_MATCHES)
        found = await list_tools(view, query=arguments.get("query", ""), include_deferred=True)
        data = {
            "tools": [_summary(names.of(target), target.tool) for target in found[:limit]],
            "more": len(found) > limit,
        }
    return ToolResult(success=True, data_json=orjson.dumps(data).decode())


def _summary(name: str, tool: ToolDefinition) -> dict[str, Any]:
    about = " ".join((tool.description or tool.title).partition("\n\n")[0].split())
    if len(about) > _SUMMARY_CHARS:
        about = about[:_SUMMARY_CHARS] + "..."
    return {"name": name, "description": about, "side_effects": tool.side_effects}


def _checked(tool: str, arguments_json: str) -> dict[str, Any]:
    try:
        arguments = json_text.parse_object(json_text.check_count(arguments_json), decimals=True)
    except json_text.JsonError as error:
        raise _not_json(error) from None
    schema_json = _TOOLS[tool].input_schema_json
    repaired, problems = repairs.check(arguments_json, arguments, schema_json, scalars=True)
    if problems:
        message = f"Invalid arguments for {tool}. {summarise(problems)}"
        raise Refusal(ErrorCode.INVALID_ARGUMENTS, message)
    return json_text.parse_object(repaired)


def _not_json(error: json_text.JsonError) -> Refusal:
    return Refusal(ErrorCode.INVALID_ARGUMENTS, f"The arguments are not valid JSON: {error}.")
