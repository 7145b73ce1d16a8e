"""Reading a schema from GraphQL's schema definition language."""

import re
from collections.abc import Iterable
from typing import Any

from graphql import GraphQLSyntaxError, language, parse, print_ast

from toolcrib_worker import ConfigError
from toolcrib_worker.toolkits.sources._graphql._schema import Kind, Member, Schema, Type
from toolcrib_worker.toolkits.sources._settings import MIB

MAX_SDL_CHARS = 8 * MIB

_KINDS: dict[str, Kind] = {
    "scalar": "SCALAR",
    "enum": "ENUM",
    "object": "OBJECT",
    "interface": "INTERFACE",
    "union": "UNION",
    "input_object": "INPUT_OBJECT",
}
_OLD_INTERFACES = re.compile(r"\b(type\s+\w+\s+implements\s+)(\w+(?:\s*,\s*\w+)+)")


def read_sdl(text: str) -> Schema:
    """Extensions, and a second definition of a type, add to the first. Raises `ConfigError`."""
    types: dict[str, Type] = {}
    declared: dict[str, str] = {}
    implied = {"query": "Query", "mutation": "Mutation"}
    for node in _parse(text).definitions:
        if isinstance(node, language.SchemaDefinitionNode | language.SchemaExtensionNode):
            declared |= {n.operation.value: n.type.name.value for n in node.operation_types or ()}
            implied = implied if isinstance(node, language.SchemaExtensionNode) else {}
        elif isinstance(node, language.TypeDefinitionNode | language.TypeExtensionNode):
            name, kind = node.name.value, _KINDS[node.kind.partition("_type_")[0]]
            _extend(types.setdefault(name, Type(name, kind)), node)
    roots = implied | declared
    return Schema(types.values(), roots.get("query", ""), roots.get("mutation", ""))


def _parse(text: str) -> language.DocumentNode:
    if len(text) > MAX_SDL_CHARS:
        limit = f"{MAX_SDL_CHARS // MIB} MiB"
        raise ConfigError(f"The schema is larger than {limit}. Use introspection.", field="schema")
    # Until 2018 a comma stood between interfaces, and some servers still print one.
    text = _OLD_INTERFACES.sub(lambda found: found[1] + found[2].replace(",", "&"), text)
    try:
        return parse(text, no_location=True)
    except GraphQLSyntaxError as error:
        cause = describe_syntax_error(error)
    except RecursionError:
        cause = "It is nested too deeply."
    raise ConfigError(f"It is not a GraphQL schema. {cause}", field="schema")


def describe_syntax_error(error: GraphQLSyntaxError) -> str:
    where = "".join(f"Line {at.line}, column {at.column}: " for at in (error.locations or ())[:1])
    return where + error.message.removeprefix("Syntax Error: ")[:200]


def _extend(target: Type, node: language.Node) -> None:
    target.description = target.description or _description(node)
    target.members |= _members(_all(node, "fields") or _all(node, "values"))
    target.interfaces += [each.name.value for each in _all(node, "interfaces")]
    target.options += [each.name.value for each in _all(node, "types")]
    target.one_of |= any(each.name.value == "oneOf" for each in _all(node, "directives"))


def _members(nodes: Iterable[Any]) -> dict[str, Member]:
    return {node.name.value: _member(node) for node in nodes}


def _member(node: Any) -> Member:
    default = getattr(node, "default_value", None)
    return Member(
        node.name.value,
        _type_text(node.type) if hasattr(node, "type") else "",
        _description(node),
        _deprecation(node),
        default and print_ast(default),
        _members(_all(node, "arguments")),
    )


def _type_text(node: Any) -> str:
    if isinstance(node, language.NamedTypeNode):
        return node.name.value
    inner = _type_text(node.type)
    return f"[{inner}]" if isinstance(node, language.ListTypeNode) else f"{inner}!"


def _deprecation(node: language.Node) -> str | None:
    for directive in _all(node, "directives"):
        if directive.name.value == "deprecated":
            reasons = [given.value for given in _all(directive, "arguments")]
            return "".join(n.value for n in reasons if isinstance(n, language.StringValueNode))
    return None


def _description(node: language.Node) -> str:
    return getattr(getattr(node, "description", None), "value", "")


def _all(node: language.Node, part: str) -> Iterable[Any]:
    return getattr(node, part, None) or ()
