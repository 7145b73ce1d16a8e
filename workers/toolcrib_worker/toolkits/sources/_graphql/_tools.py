"""One tool for each field of the query and mutation types."""

import functools
import re
from dataclasses import dataclass
from typing import Any

from toolcrib_worker import ConfigError, Context, SetupContext, Tool
from toolcrib_worker.toolkits.sources._documents import read_document
from toolcrib_worker.toolkits.sources._graphql._arguments import Arguments, Json, describe
from toolcrib_worker.toolkits.sources._graphql._defaults import default_selection
from toolcrib_worker.toolkits.sources._graphql._endpoint import Endpoint
from toolcrib_worker.toolkits.sources._graphql._introspection import introspect, read_introspection
from toolcrib_worker.toolkits.sources._graphql._schema import Member, Schema, Type, is_name
from toolcrib_worker.toolkits.sources._graphql._sdl import read_sdl
from toolcrib_worker.toolkits.sources._graphql._selection import (
    MAX_SELECTION_CHARS,
    checked_selection,
    offer,
)
from toolcrib_worker.toolkits.sources._graphql._toolkit import GraphqlSettings
from toolcrib_worker.toolkits.sources._importing import Import, Unimportable
from toolcrib_worker.toolkits.sources._names import segment, settle
from toolcrib_worker.toolkits.sources._reading import read_json
from toolcrib_worker.toolkits.sources._upstream import Upstream, keep_to

_MAX_DESCRIPTION_CHARS = 800
_MAX_HINT_CHARS = 1800
_GROUP = re.compile(r"(Mutations|Ops|Operations|Actions|Commands|Namespace)(Type)?$")


async def import_tools(setup: SetupContext[GraphqlSettings], upstream: Upstream) -> None:
    endpoint = Endpoint(upstream, setup.config.endpoint)
    schema = await (
        _read_schema(setup, upstream) if setup.config.document else introspect(endpoint)
    )
    keep_to(setup, [setup.config.endpoint])
    fields = {
        f"{verb}.{name}": (verb, field)
        for verb, root in schema.roots.items()
        for name, field in root.members.items()
        if not name.startswith("__")
    }
    if not fields:
        message = "The schema has no query or mutation. Give all of it, with its root types."
        raise ConfigError(message, field="schema" if setup.config.document else "endpoint")
    names = settle({key: f"{verb}.{segment(field.name)}" for key, (verb, field) in fields.items()})
    found, kept = Import(setup), {}
    for key, (verb, field) in fields.items():
        known_as = [names[key], names[key].partition(".")[2], key, field.name]
        if found.filter.keeps(known_as, changes_nothing=verb == "query"):
            kept[key] = verb, field
    builder = _ToolBuilder(schema, endpoint, len(kept))
    for key, (verb, field) in kept.items():
        with found.operation(key):
            found.tools.append(builder.tool(names[key], verb, field, found))
    found.finish()


async def _read_schema(setup: SetupContext[GraphqlSettings], upstream: Upstream) -> Schema:
    text, _ = await read_document(setup, upstream, "schema", api_url=setup.config.endpoint)
    if text.lstrip().startswith("{"):
        return read_introspection(read_json(text), "schema")
    return read_sdl(text)


class _ToolBuilder:
    def __init__(self, schema: Schema, endpoint: Endpoint, tool_count: int) -> None:
        self._schema = schema
        self._endpoint = endpoint
        self._arguments = Arguments(schema, tool_count)
        self._selecting = functools.cache(self._selection_for)

    def tool(self, name: str, verb: str, field: Member, importing: Import) -> Tool:
        """Raises `Unimportable`."""
        if not is_name(field.name):
            raise Unimportable("its name is not valid in GraphQL")
        if (result := self._schema.result_of(field)) is None:
            raise Unimportable(f'the schema defines no output type "{field.type_name}"')
        inputs, parameter, default = self._arguments.schema_of(field), "selection", ""
        while parameter in field.arguments:
            parameter += "_"
        if result.is_composite:
            is_group = verb == "mutation" and _is_group(field, result)
            default, inputs["properties"][parameter] = self._selecting(result.name, verb, is_group)
            if is_group:
                inputs["required"] = [*inputs.get("required", ()), parameter]
        operation = _Operation(self._schema, self._endpoint, verb, field, parameter, default)
        return Tool(
            _function(operation),
            name=name,
            title=field.name,
            description=f"{describe(field, _MAX_DESCRIPTION_CHARS)}\nReturns {field.type}".lstrip(),
            side_effects="read" if verb == "query" else "write",
            input_schema=importing.bound(inputs),
            tags=[verb] if field.deprecation is None else [verb, "deprecated"],
        )

    def _selection_for(self, name: str, verb: str, is_group: bool) -> tuple[str, Json]:
        """The default selection, and the schema of the argument that replaces it."""
        result = self._schema.types[name]
        if is_group:
            default, words = "__typename", frozenset[str]()
            about = f"The mutations of {name} to run, in GraphQL syntax."
        else:
            default = default_selection(self._schema, result, is_payload=verb == "mutation")
            words = frozenset(_outermost(default))
            shown = (
                default if len(default) <= _MAX_HINT_CHARS else f"{default[:_MAX_HINT_CHARS]}..."
            )
            about = f"The fields of {name} to return, in GraphQL syntax. By default: `{shown}`."
        about += " " + offer(self._schema, result, limit=_MAX_HINT_CHARS, but=words)
        schema = {"type": "string", "maxLength": MAX_SELECTION_CHARS, "description": about.strip()}
        return default, schema


def _outermost(selection: str) -> list[str]:
    words, depth = [], 0
    for word in selection.split():
        depth += (word == "{") - (word == "}")
        words += [] if depth else [word]
    return words


def _is_group(field: Member, result: Type) -> bool:
    """Whether a mutation field only holds further mutations, which a default selection would run.

    A schema does not say so, and this goes by custom: `mutation { cache { flush } }`.
    """
    members = result.members.values()
    if result.name.removesuffix("Type").endswith("Mutation"):  # Also Graphene's name for a payload.
        return not field.arguments or any(member.arguments for member in members)
    takes_input = not field.arguments and any(member.needs_arguments for member in members)
    return takes_input or _GROUP.search(result.name) is not None


@dataclass(frozen=True)
class _Operation:
    schema: Schema
    endpoint: Endpoint
    verb: str
    field: Member
    parameter: str
    """The name of the argument that replaces the default selection."""
    default: str

    async def run(self, ctx: Context, arguments: dict[str, Any]) -> Any:
        field, selection = self.field, self.default and f"{{ {self.default} }}"
        if (own := arguments.pop(self.parameter, "")).strip():
            selection = checked_selection(self.schema, self.schema.types[field.type_name], own)
        # Only what was given is declared, so that the server applies its own defaults.
        given = [argument for name, argument in field.arguments.items() if name in arguments]
        declared = ", ".join(f"${each.name}: {each.type}" for each in given)
        passed = ", ".join(f"{each.name}: ${each.name}" for each in given)
        declared, passed = (f"({declared})", f"({passed})") if given else ("", "")
        document = f"{self.verb} {field.name}{declared} {{ {field.name}{passed} {selection} }}"
        safe = self.verb == "query"
        response = await self.endpoint.post(ctx, document, arguments, safe=safe)
        return response.result(safe=safe)


def _function(operation: _Operation) -> Any:
    # A tool can have no argument of its context's name, and GraphQL has none that starts so.
    async def call(__context: Context, **arguments: Any) -> Any:
        return await operation.run(__context, arguments)

    return call
