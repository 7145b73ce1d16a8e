"""Every query and mutation of a schema imports, exports, and sends requests that execute.

A schema is NAME.graphql, or NAME.json with an introspection's result. Each is read from the file
and by introspection, and the server that judges the requests is graphql-core.
"""

import itertools

from tests.support.graphql import GraphqlServer
from tests.support.providers import export_faults

MAX_SCHEMA_BYTES = 64_000

_DEEPEST_OPTIONAL = 3
_SAMPLES = {"boolean": True, "integer": 3, "number": 2.5, "string": 'a "b" \\ é $c }'}


def check(folder, crib):
    for path in sorted([*folder.glob("*.graphql"), *folder.glob("*.json")]):
        with GraphqlServer(path.read_text("utf-8-sig")) as server:
            ways = {"from the file": {"schema": str(path.absolute())}, "by introspection": {}}
            for way, settings in ways.items():
                for subject, faults in _check_source(crib, server, settings):
                    yield f"{path.name} {way}: {subject}", faults


def _check_source(crib, server, settings):
    reply = crib.toolkits.configure("graphql", {"endpoint": server.url} | settings, name="api")
    if reply.status != "ok":
        yield "imports", [reply.message]
        return
    tools = [tool for tool in crib.tools.list() if tool.path.startswith("api.")]
    roots = {False: server.schema.query_type, True: server.schema.mutation_type}
    fields = {(writes, name) for writes, root in roots.items() if root for name in root.fields}
    differing = fields ^ {(tool.destructive, tool.title) for tool in tools}
    faults = [f"{name} is missing, or of the wrong kind" for _, name in sorted(differing)]
    yield f"imports {len(tools)} of {len(fields)} fields", faults + reply.warnings
    for tool in tools:
        field = roots[tool.destructive].fields[tool.title]
        yield tool.name, [*export_faults(tool), *_call_faults(crib, server, tool, field)]


def _call_faults(crib, server, tool, field):
    if (size := len(tool.input_schema_json.encode())) > MAX_SCHEMA_BYTES:
        yield f"its input schema has {size:,} bytes"
    for depth in (0, _DEEPEST_OPTIONAL):
        server.resolved.clear()
        arguments = generate(tool.input_schema, tool.input_schema.get("$defs"), depth)
        own = {name: value for name, value in arguments.items() if name in field.args}
        required = set(tool.input_schema.get("required", ())) - own.keys()
        result = crib.tools.call(tool.path, own | dict.fromkeys(required, "__typename"))
        if not result.success:
            yield f"{result.error_code}: {result.error}"
        elif [name for name, _ in server.resolved] != [tool.title]:
            yield f"the server ran {server.resolved}"
        elif server.sent["variables"] != own:
            yield f"the server got {server.sent['variables']}, and not {own}"


def generate(schema, definitions, depth):
    """A value for a tool's schema, with optional members down to `depth`."""
    schema = schema.get("anyOf", [schema])[0]
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "enum" in schema:
        return schema["enum"][-1]
    kind = schema.get("type", "string")
    kind = kind if isinstance(kind, str) else kind[0]
    if kind == "array":
        return [generate(schema["items"], definitions, depth)] if depth > 0 else []
    if kind != "object":
        return _SAMPLES[kind]
    members = schema.get("properties", {})
    optional = (name for name in members if _is_spelt_out(members[name], definitions))
    most = schema.get("maxProperties") if depth > 0 else schema.get("minProperties", 0)
    names = [*schema.get("required", ()), *itertools.islice(optional, most)]
    return {name: generate(members[name], definitions, depth - 1) for name in names}


def _is_spelt_out(schema, definitions):
    """Of a type that did not fit into a tool's schema, only the server knows the members."""
    schema = schema.get("anyOf", [schema])[0]
    if "items" in schema:
        return _is_spelt_out(schema["items"], definitions)
    if "$ref" not in schema:
        return True
    return not {"enum", "properties"}.isdisjoint(definitions[schema["$ref"].rpartition("/")[2]])
