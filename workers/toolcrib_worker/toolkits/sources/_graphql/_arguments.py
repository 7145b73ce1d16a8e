"""A field's arguments as a JSON Schema of bounded size."""

from decimal import Decimal
from typing import Any, Literal, NamedTuple

from graphql import GraphQLSyntaxError, language, parse_const_value

from toolcrib_worker import to_json
from toolcrib_worker.toolkits.sources._graphql._schema import Member, Schema, Type, is_name
from toolcrib_worker.toolkits.sources._importing import Unimportable

MAX_SCHEMA_BYTES = 59_000
"""Of 64 KB, so as to leave room for `selection`."""
MAX_EXTRA_BYTES = 12_000
"""For descriptions, and types beyond the arguments' own: a filter can reach all of a database."""
MAX_EXTRA_BYTES_IN_ALL = 6_000_000
"""Shared out among the tools, so that thousands of them still import quickly."""

_MAX_DESCRIPTION_CHARS = 400
_MAX_NOTE_CHARS = 150
_SCALARS = {
    "Boolean": ["boolean"],
    "Float": ["number"],
    "ID": ["string", "integer"],
    "Int": ["integer"],
    "String": ["string"],
}

Json = dict[str, Any]
_Detail = Literal["open", "bare", "described"]
"""How much of a type is told. An open one takes any members, and the server checks them."""


class _Definition(NamedTuple):
    schema: Json
    size: int
    reaches: list[str]


def brief(text: str, limit: int) -> str:
    text = " ".join(text[: 4 * limit].split())
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."


def describe(member: Member, limit: int) -> str:
    said = brief(member.description, limit)
    if member.deprecation is None:
        return said
    reason = brief(member.deprecation, _MAX_NOTE_CHARS).removesuffix(".")
    return f"Deprecated{': ' if reason else ''}{reason}. {said}".rstrip()


class Arguments:
    def __init__(self, schema: Schema, tool_count: int) -> None:
        self._types = schema.types
        self._extra_bytes = min(MAX_EXTRA_BYTES, MAX_EXTRA_BYTES_IN_ALL // max(tool_count, 1))
        self._definitions: dict[tuple[str, _Detail], _Definition] = {}

    def schema_of(self, field: Member) -> Json:
        """Raises `Unimportable`."""
        for name, argument in field.arguments.items():
            found = self._types.get(argument.type_name)
            if not (is_name(name) and is_name(argument.type_name)):
                raise Unimportable(f'the argument "{name}" has no valid name or type')
            if found and found.is_composite:
                raise Unimportable(f'the argument "{name}" takes {found.name}, an output type')
        own = Type("", "INPUT_OBJECT", members=field.arguments)
        for detail in ("described", "bare"):
            root = self._define(own, detail)
            size = root.size + sum(self._definition(name, "open").size for name in root.reaches)
            if size <= MAX_SCHEMA_BYTES:
                definitions = self._fit(root.reaches, size)
                return root.schema | ({"$defs": definitions} if definitions else {})
        raise Unimportable(f"its arguments alone take more than {MAX_SCHEMA_BYTES:,} bytes")

    def _fit(self, nearest: list[str], size: int) -> Json:
        """Spell out the types that fit, the nearest first, and then add what descriptions fit."""
        details: dict[str, _Detail] = dict.fromkeys(nearest, "open")

        def improve(name: str, detail: _Detail, limit: int) -> bool:
            nonlocal size
            better = self._definition(name, detail)
            new = [other for other in better.reaches if other not in details]
            growth = better.size - self._definition(name, details[name]).size
            growth += sum(self._definition(other, "open").size for other in new)
            if fits := size + growth <= limit:
                size += growth
                details[name] = detail
                details.update(dict.fromkeys(new, "open"))
            return fits

        def spell_out(name: str, limit: int) -> None:
            """With the types that it requires, since it is of no use without them."""
            if details[name] == "open" and improve(name, "bare", limit):
                for member in self._types[name].members.values():
                    if member.required and member.type_name in details:
                        spell_out(member.type_name, MAX_SCHEMA_BYTES)

        for name in nearest:
            spell_out(name, MAX_SCHEMA_BYTES)
        limit, tried = min(size + self._extra_bytes, MAX_SCHEMA_BYTES), len(nearest)
        while level := list(details)[tried:]:
            tried += len(level)
            for name in sorted(level, key=lambda name: self._definition(name, "bare").size):
                spell_out(name, limit)
        for name in [name for name, detail in details.items() if detail == "bare"]:
            improve(name, "described", limit)
        return {name: self._definition(name, detail).schema for name, detail in details.items()}

    def _definition(self, name: str, detail: _Detail) -> _Definition:
        if (name, detail) not in self._definitions:
            self._definitions[name, detail] = self._define(self._types[name], detail)
        return self._definitions[name, detail]

    def _define(self, of: Type, detail: _Detail) -> _Definition:
        schema: Json = {"type": "string" if of.kind == "ENUM" else "object"}
        notes = [brief(of.description, _MAX_DESCRIPTION_CHARS)] if detail == "described" else []
        reaches: list[str] = []
        if detail == "open" or (of.kind == "ENUM" and not of.members):
            notes = [f"GraphQL's {of.name}."]
        elif of.kind == "ENUM":
            schema["enum"] = list(of.members)
            notes += _meanings(of) if detail == "described" else ()
        else:
            schema |= self._object(of, detail == "described")
            notes += ["Give exactly one."] if of.one_of else []
            names = dict.fromkeys(member.type_name for member in of.members.values())
            reaches = [name for name in names if self._is_defined_apart(name)]
        if description := " ".join(filter(None, notes)):
            schema["description"] = description
        return _Definition(schema, len(to_json({of.name: schema}).encode()), reaches)

    def _object(self, of: Type, described: bool) -> Json:
        properties = {}
        for name, member in of.members.items():
            written = member.type.removesuffix("!") + "!" if of.one_of else member.type
            schema = properties[name] = self._value(written)
            about = describe(member, _MAX_DESCRIPTION_CHARS) if described else ""
            if about := f"{about} {self._scalar_note(member.type_name, described)}".strip():
                schema["description"] = about
            if (default := _default(member)) is not None:
                schema["default"] = default
        schema = {"properties": properties, "additionalProperties": False}
        if required := [name for name, member in of.members.items() if member.required]:
            schema["required"] = required
        return schema | ({"minProperties": 1, "maxProperties": 1} if of.one_of else {})

    def _value(self, written: str) -> Json:
        inner = written.removesuffix("!")
        null = ["null"] if inner == written else []
        if self._is_defined_apart(inner):
            reference = {"$ref": f"#/$defs/{inner}"}
            return {"anyOf": [reference, {"type": "null"}]} if null else reference
        if inner.startswith("["):
            return {
                "type": ["array", *null] if null else "array",
                "items": self._value(inner[1:-1]),
            }
        if inner in _SCALARS:
            kinds = _SCALARS[inner] + null
            return {"type": kinds if len(kinds) > 1 else kinds[0]}
        return {}  # Only the server knows what a scalar of its own takes.

    def _scalar_note(self, name: str, described: bool) -> str:
        if name in _SCALARS or self._is_defined_apart(name):
            return ""
        about = self._types[name].description if described and name in self._types else ""
        return f"({name}: {brief(about, _MAX_NOTE_CHARS)})" if about else f"({name})"

    def _is_defined_apart(self, name: str) -> bool:
        return name in self._types and self._types[name].kind in ("ENUM", "INPUT_OBJECT")


def _meanings(enum: Type) -> list[str]:
    said = {name: describe(value, _MAX_NOTE_CHARS) for name, value in enum.members.items()}
    lines = [f"{name}: {text.removesuffix('.')}." for name, text in said.items() if text]
    return lines if sum(map(len, lines)) <= 4 * _MAX_DESCRIPTION_CHARS else []


def _default(member: Member) -> Any:
    """It is only shown, since the server applies it. So one that cannot be read is left out."""
    if not member.default or len(member.default) > _MAX_DESCRIPTION_CHARS:
        return None
    try:
        return _as_json(parse_const_value(member.default, no_location=True))
    except (GraphQLSyntaxError, RecursionError):
        return None


def _as_json(node: Any) -> Any:
    if isinstance(node, language.ObjectValueNode):
        return {each.name.value: _as_json(each.value) for each in node.fields}
    if isinstance(node, language.ListValueNode):
        return [_as_json(each) for each in node.values]
    if isinstance(node, language.IntValueNode | language.FloatValueNode):
        return Decimal(node.value)
    return getattr(node, "value", None)
