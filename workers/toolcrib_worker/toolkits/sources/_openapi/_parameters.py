"""An operation's parameters: the argument for each, and how it is written."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi import _keywords
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._operations import Operation
from toolcrib_worker.toolkits.sources._openapi._routes import Route
from toolcrib_worker.toolkits.sources._openapi._schemas import Node, Schemas
from toolcrib_worker.toolkits.sources._openapi._security import Place, folded
from toolcrib_worker.toolkits.sources._openapi._styles import Style
from toolcrib_worker.toolkits.sources._openapi._values import flag, listed, mapping, text, word
from toolcrib_worker.toolkits.sources._settings import HEADER_NAME

Declared = dict[Place, dict[str, Any]]

_LOCATIONS = ("path", "query", "header", "cookie")
_SPANNING = ("allowReserved", "x-ms-skip-url-encoding", "x-multi-segment", "x-reservedExpansion")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_UNDECLARED = {"type": "string", "required": True}


@dataclass
class Parameter:
    argument: str
    location: str
    name: str
    style: Style
    spans_segments: bool
    """Whether a slash in a path's value stays one."""
    default: Any = None
    """What is sent if the argument is left out."""


_TARGET = "schema target"
"""Added to a parameter whose schema is a reference."""


def declared_in(document: Document, operation: Operation) -> Declared:
    """An operation's own replace those of its path. Raises `Unimportable`."""
    declared: Declared = {}
    for level in (operation.path_item, operation.own):
        for given in listed(level.get("parameters") or None):
            said = document.resolved(given)
            location, name = word(said.get("in")), text(said.get("name")).strip()
            if location in (*_LOCATIONS, "formdata") and name:
                if "$ref" in mapping(said.get("schema")):
                    with contextlib.suppress(Unimportable):
                        said = said | {_TARGET: document.resolved(said["schema"])}
                declared[location, name.lower() if location == "header" else name] = said
            elif location == "body":
                declared[location, ""] = said
            elif name or flag(said.get("required")):  # Exports from Postman have blank rows.
                raise Unimportable(f'the parameter "{name}" needs a `name` and a known `in`')
    return declared


class Parameters:
    def __init__(
        self, route: Route, declared: Declared, reserved: frozenset[Place], taken: set[str]
    ) -> None:
        """`taken` has the arguments that are not for parameters."""
        self.fixed_query = [pair for pair in route.query if "{" not in pair]
        self.reserved = reserved | {folded("query", p.partition("=")[0]) for p in self.fixed_query}
        self._said: dict[str, tuple[str, str, dict[str, Any]]] = {}
        found = [
            (location, name, said)
            for location, name, said in _in_order(route, declared)
            if folded(location, name) not in self.reserved
        ]
        wished = {_bare(location, name) for location, name, _ in found}
        for location, name, said in found:
            argument = _bare(location, name)
            if argument in taken or argument in self._said:
                while argument in taken or argument in self._said or argument in wished:
                    argument = f"{location}_{argument}"
            self._said[argument] = location, name, said

    @property
    def required(self) -> list[str]:
        return [
            argument
            for argument, (location, _, said) in self._said.items()
            if location == "path"
            or (flag(said.get("required")) and _default(location, said) is None)
        ]

    def nodes(self, schemas: Schemas) -> dict[str, Node]:
        nodes = {}
        for argument, (location, name, said) in self._said.items():
            media = mapping(next(iter(mapping(said.get("content")).values()), None))
            raw = said.get("schema", media.get("schema", said))
            node = schemas.whole(raw)
            notes = {} if raw is said else _keywords.notes(said, node.target.keywords)
            if argument != _bare(location, name):
                about = notes.get("description", node.keywords.get("description", ""))
                notes["description"] = f'The {location} parameter "{name}". {about}'.rstrip()
            if _is_repeated(location, name, said):
                node = Node({}, {"anyOf": [node, Node({"type": "array"}, {"items": node})]})
            nodes[argument] = node.noted(notes)
        return nodes

    def written(self, *, is_swagger: bool) -> Iterator[Parameter]:
        for argument, (location, name, said) in self._said.items():
            default = "simple" if location in ("path", "header") else "form"
            style = Style.read(said, default, is_swagger=is_swagger)
            if "json" in next(iter(mapping(said.get("content"))), "").lower():
                style = Style("json")
            elif _is_repeated(location, name, said):
                style = Style()
            spans = name != _bare(location, name) or any(flag(said.get(key)) for key in _SPANNING)
            yield Parameter(argument, location, name, style, spans, _default(location, said))


def _default(location: str, said: dict[str, Any]) -> Any:
    """A required header with a default, such as an API's version, is no choice for a model."""
    if location != "header" or not flag(said.get("required")):
        return None
    return _schema_of(said).get("default")


def _is_repeated(location: str, name: str, said: dict[str, Any]) -> bool:
    """`state[]` takes several values, though documents often give the type of one."""
    types = _keywords.types_of(schema := _schema_of(said))
    is_for_one = bool(types or "enum" in schema) and "array" not in types
    return location == "query" and name.endswith("[]") and is_for_one


def _schema_of(said: dict[str, Any]) -> dict[str, Any]:
    return mapping(said.get(_TARGET)) | mapping(said.get("schema", said))


def _bare(location: str, name: str) -> str:
    """`{+name}`, `{name+}` and `{name*}` are ways to say that a value may span segments."""
    return name.strip("+*") or name if location == "path" else name


def _in_order(route: Route, declared: Declared) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The path's own text says which path parameters there are, whatever is declared."""
    in_path = {name: said for (location, name), said in declared.items() if location == "path"}
    in_path = {name.lower(): said for name, said in in_path.items()} | in_path

    def for_variable(name: str) -> dict[str, Any]:
        spellings = (name, _bare("path", name), name.lower())
        return next((in_path[each] for each in spellings if each in in_path), _UNDECLARED)

    for variable in route.variables:
        yield "path", variable, for_variable(variable)
    for name, _, value in (pair.partition("=") for pair in route.query):
        if (found := _PLACEHOLDER.fullmatch(value)) and ("query", name) not in declared:
            yield "query", name, for_variable(found[1])
    for wanted in _LOCATIONS[1:]:
        for (location, _), said in declared.items():
            if location != wanted:
                continue
            name = text(said["name"]).strip()
            if location != "header" or HEADER_NAME.fullmatch(name):
                yield location, name, said
            elif flag(said.get("required")):
                raise Unimportable(f'it needs a header called "{name}", which HTTP does not allow')
