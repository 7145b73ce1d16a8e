"""From a server's descriptions of its tools to Toolcrib's."""

import contextlib
import copy
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from toolcrib_worker import Context, Output, PluginError, Tool, to_json
from toolcrib_worker._formats import member, subschemas, text_at
from toolcrib_worker.toolkits.sources._importing import Import, Unimportable
from toolcrib_worker.toolkits.sources._names import MAX_SEGMENT_CHARS, segment, settle

LOADER = "load_tools"

_PLAIN_NAME = re.compile(r"[\w.:/-]+", re.ASCII)
_LOWER_CASE_NAME = re.compile(rf"[a-z][a-z0-9_]{{0,{MAX_SEGMENT_CHARS - 1}}}")

_OF_VALUES = ("const", "default")
_Arguments = dict[str, Any]


@dataclass(frozen=True)
class Operation:
    """A server's tool. Two are equal if an approval of one would hold for the other."""

    name: str
    """As the server knows it."""
    side_effects: Literal["read", "write", "external"]
    destructive: bool
    needs_task: bool = field(compare=False)
    headers_for: Callable[[_Arguments], dict[str, str]] = field(compare=False)


Call = Callable[[Context, Operation, _Arguments], Awaitable[Output]]


def import_tools(
    importing: Import,
    listed: list[Any],
    call: Call,
    *,
    routed: bool,
    with_loader: bool,
    instructions: str,
) -> dict[str, Operation]:
    """Add to `importing`. A request that is `routed` repeats parts of its body in headers."""
    wanted = {name: _name_for(name) for each in listed if (name := text_at(each, "name"))}
    names = settle(wanted | ({"": LOADER} if with_loader else {}))
    operations: dict[str, Operation] = {}
    seen: set[str] = set()
    for at, described in enumerate(listed, 1):
        name = text_at(described, "name")
        with importing.operation(f'"{name}"' if name else f"tool {at}"):
            if not name or name in seen:
                raise Unimportable("an earlier tool has its name" if name else "it has no name")
            seen.add(name)
            reads = _hint(described, "readOnly") is True
            if importing.filter.keeps([names[name], name], changes_nothing=reads):
                operation = _operation(described, routed)
                given = importing.bound(mended(described.get("inputSchema")))
                importing.tools.append(
                    _tool(names[name], described, given, operation, call, instructions)
                )
                operations[name] = operation
    return operations


def _name_for(name: str) -> str:
    joined = re.sub("[./-]", "_", name)
    return joined if _LOWER_CASE_NAME.fullmatch(joined) else segment(name)


def _hint(described: Any, which: str) -> object:
    return member(described, "annotations", f"{which}Hint")


def _operation(described: Any, routed: bool) -> Operation:
    reads = _hint(described, "readOnly") is True
    acts_outside = _hint(described, "openWorld") is True
    return Operation(
        name=described["name"],
        side_effects="read" if reads else "external" if acts_outside else "write",
        destructive=not reads and _hint(described, "destructive") is not False,
        needs_task=member(described, "execution", "taskSupport") == "required",
        headers_for=_routing(described) if routed else lambda arguments: {},
    )


def name_header(name: str) -> dict[str, str]:
    if _PLAIN_NAME.fullmatch(name):
        return {"mcp-name": name}
    from mcp.shared import inbound  # Slow to import, and few servers need it.

    return {"mcp-name": inbound.encode_header_value(name)}


def _routing(described: Any) -> Callable[[_Arguments], dict[str, str]]:
    name, schema = described["name"], described.get("inputSchema")
    named = name_header(name)
    if '"x-mcp-header"' not in to_json(schema):
        return lambda arguments: named
    from mcp.shared import inbound  # Slow to import, and few servers need it.

    if problem := inbound.find_invalid_x_mcp_header(schema):
        raise Unimportable(problem)
    marked = inbound.x_mcp_header_map(schema)
    return lambda arguments: named | inbound.mcp_param_headers(marked, arguments)


def _tool(
    name: str, described: Any, given: Any, operation: Operation, call: Call, instructions: str
) -> Tool:
    # No argument may have the context's name, and `ctx` is a likely one.
    async def run(_toolcrib_context: Context, **arguments: Any) -> Output:
        return await call(_toolcrib_context, operation, arguments)

    title = text_at(described, "title") or text_at(described, "annotations", "title")
    make = partial(
        Tool,
        run,
        name=name,
        title=title,
        description=text_at(described, "description") or title,
        side_effects=operation.side_effects,
        destructive=operation.destructive,
        idempotent=operation.side_effects == "read" or _hint(described, "idempotent") is True,
        input_schema={"type": "object"} if given in (None, {}) else given,
        open_world=_hint(described, "openWorld") is not False,
        instructions=instructions,
        strict_output=False,
    )
    with contextlib.suppress(PluginError):  # A tool is of use without its output schema.
        return make(output_schema=mended(described.get("outputSchema")) or {})
    return make(output_schema={})


def mended(schema: Any) -> Any:
    """Without the empty values that PHP, Go and Java write for what they were not given."""
    if schema == []:
        return {}
    schema = copy.deepcopy(schema)
    for node in subschemas(schema):
        for keyword, value in list(node.items()):
            if keyword in _OF_VALUES:
                continue
            if value is None or value == [] or (value == {} and keyword == "required"):
                del node[keyword]
            elif keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
                node[keyword] = {k: {} if one in (None, []) else one for k, one in value.items()}
    return schema
