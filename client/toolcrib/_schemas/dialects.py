"""Writing an outline as a JSON Schema, in one of three dialects.

A keyword that a dialect lacks is put into the description, where the model still reads it.
"""

from abc import ABC, abstractmethod
from collections import Counter, deque
from typing import Any, NamedTuple

from toolcrib._formats import json_text
from toolcrib._formats.schema import subschemas
from toolcrib._formats.suggest import quote
from toolcrib._schemas import keywords, names
from toolcrib._schemas.keywords import NUMBER_BOUNDS, Schema
from toolcrib._schemas.outline import Node, Outline

_MAX_DEPTH = 32
"""Levels of JSON in one schema or definition. It is Gemini's limit, which is the tightest."""
_SMALL = 120
"""A node of this size with no children is repeated rather than referred to."""
_MAX_REPEATED = 5000
"""Characters that a schema without references may spend on writing nodes a second time."""
_LONGEST_NOTE = 300

_STRICT_FORMATS = (
    *("date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"),
)
_STRICT_DEPTH = 10
_STRICT_PROPERTIES = 5000
_STRICT_ENUM_VALUES = 1000
_STRICT_CHARS = 120_000
_STRICT_LONG_ENUM = 250
_STRICT_LONG_ENUM_CHARS = 15_000


def with_references(outline: Outline) -> Schema:
    """For OpenAI and Anthropic: what is shared or recursive is in `$defs`."""
    return _Referring(outline).write()


def without_references(outline: Outline) -> Schema:
    """For Gemini, which refuses some loops, and for frameworks, which may call any provider."""
    return _Inlining(outline).write()


def strict(outline: Outline) -> Schema | None:
    """For OpenAI's strict mode. None if that would rule out arguments that the tool takes."""
    if not all(_strict_can_say(node, depth) for node, depth in outline.depths.items()):
        return None
    schema = _Strict(outline).write()
    return schema if _within_strict_limits(schema) else None


def _strict_can_say(node: Node, depth: int) -> bool:
    if node.type not in ("object", "array"):
        return bool(node.type or node.options)
    if depth >= _STRICT_DEPTH:
        return False
    if node.type == "array":
        return node.items is not None
    optional = (member for name, member in node.properties.items() if name not in node.required)
    return not node.rest and not any(map(_tells_null_from_nothing, optional))


def _tells_null_from_nothing(node: Node) -> bool:
    """Whether null may mean something of its own, as when it clears a field in an update."""
    about = node.target.keywords | node.keywords
    return node.takes_null and about.get("default", ...) is not None


def _within_strict_limits(schema: Schema) -> bool:
    members = [name for part in subschemas(schema) for name in part.get("properties", ())]
    enums = [[str(value) for value in part.get("enum", ())] for part in subschemas(schema)]
    values = [value for enum in enums for value in enum]
    long_enums = (enum for enum in enums if len(enum) > _STRICT_LONG_ENUM)
    return (
        len(members) <= _STRICT_PROPERTIES
        and len(values) <= _STRICT_ENUM_VALUES
        and sum(map(len, [*members, *values, *schema.get("$defs", ())])) <= _STRICT_CHARS
        and all(sum(map(len, enum)) <= _STRICT_LONG_ENUM_CHARS for enum in long_enums)
    )


def describe(schema: Schema, text: object) -> None:
    """Add to a schema's description."""
    if isinstance(text, str) and (text := text.strip()):
        earlier = schema.get("description", text)
        schema["description"] = text if earlier == text else f"{earlier}\n{text}"


class _Place(NamedTuple):
    """Where a node is to be written."""

    node: Node
    schema: Schema
    depth: int = 1
    path: str = ""
    above: frozenset[Node] = frozenset()


class _Writer(ABC):
    """Writes breadth first, so that it needs no stack and the shallowest use of a node is whole."""

    kept = frozenset(("enum", "minimum", "maximum"))

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._pending: deque[_Place] = deque()

    def write(self) -> Schema:
        schema: Schema = {}
        self._spell_out(_Place(self._outline.root, schema))
        describe(schema, self._forms())
        while self._pending:
            place = self._pending.popleft()
            small = not place.node.children and place.node.size <= _SMALL
            if small or not self._stand_in(place):
                self._spell_out(place)
        return schema

    @abstractmethod
    def _stand_in(self, place: _Place) -> bool:
        """Write something shorter in the node's place, if it should not be written here."""

    def _keeps(self, keyword: str, value: Any) -> bool:
        return keyword in self.kept and keywords.is_portable(keyword, value)

    def _spell_out(self, place: _Place) -> None:
        node, schema = place.node, place.schema
        above = place.above | {node}

        def child(inner: Node, levels: int, path: str, into: Schema) -> Schema:
            self._pending.append(_Place(inner, into, place.depth + levels, path, above))
            return into

        if node.type:
            schema["type"] = node.type
        self._annotate(node, schema)
        if len(node.options) == 1:
            child(node.options[0], 0, place.path, schema)
        elif node.options:
            schema["anyOf"] = [child(option, 2, place.path, {}) for option in node.options]
        elif node.type == "array":
            schema["items"] = child(node.items, 1, f"{place.path}[]", {}) if node.items else {}
        elif node.type == "object":
            schema["properties"] = {}
            for name, member in node.properties.items():
                alias = self._outline.alias(name)
                about = {} if alias == name else {"description": f"Stands for {quote(name)}."}
                schema["properties"][alias] = child(member, 2, f"{place.path}.{alias}", about)
            if required := [name for name in node.properties if name in node.required]:
                schema["required"] = list(map(self._outline.alias, required))
            if isinstance(node.rest, Node):
                schema["additionalProperties"] = child(node.rest, 1, f"{place.path}.*", {})
            elif node.rest is not None:
                schema["additionalProperties"] = node.rest

    def _annotate(self, node: Node, schema: Schema) -> None:
        describe(schema, node.keywords.get("description"))
        notes = []
        for keyword, value in node.keywords.items():
            if keyword == "description" or value is None:
                continue
            if self._keeps(keyword, value):
                schema.setdefault(keyword, _plain(value))
                continue
            if value is False and keyword != "default":
                continue
            text = value if keyword == "pattern" else json_text.dumps(value)
            readable = len(text) <= _LONGEST_NOTE and "$ref" not in text
            if readable or keyword in ("enum", "pattern"):
                notes.append(f"{keyword}: {text}")
        if notes:
            describe(schema, f"({', '.join(notes)})")

    def _forms(self) -> str:
        """Which arguments go together, where the root was a choice."""
        forms = self._outline.forms
        declared = Counter(name for form in forms for name in form.properties)
        sets = []
        for form in forms:
            words = []
            for name, member in form.properties.items():
                alias = self._outline.alias(name)
                fixed = member.target.keywords.get("enum", ())
                if member is not self._outline.root.properties[name] and len(fixed) == 1:
                    words.append(f"{alias}={json_text.dumps(fixed[0])}")
                elif name in form.required:
                    words += [] if name in self._outline.root.required else [alias]
                elif declared[name] < len(forms):
                    words.append(f"optional {alias}")
            sets.append(f"({', '.join(words) or 'nothing more'})")
        distinct = dict.fromkeys(sets)
        return f"Give one of these sets: {' or '.join(distinct)}." if len(distinct) > 1 else ""


def _plain(value: Any) -> Any:
    """A copy that any serialiser takes."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return float(value) if isinstance(value, float) else value


class _Referring(_Writer):
    kept = _Writer.kept | {
        *NUMBER_BOUNDS,
        *("default", "format", "pattern", "minLength", "maxLength"),
        *("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
    }

    def __init__(self, outline: Outline) -> None:
        super().__init__(outline)
        self._uses = Counter(child for node in outline.depths for child in node.children)
        self._names: dict[Node, str] = {}
        self._namer = names.Namer()
        self._definitions: Schema = {}

    def write(self) -> Schema:
        schema = super().write()
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def _stand_in(self, place: _Place) -> bool:
        node = place.node
        if self._uses[node] == 1 and place.depth < _MAX_DEPTH:
            return False
        if node not in self._names:
            name = self._names[node] = self._namer.new(node.name or "shared")
            self._spell_out(_Place(node, self._definitions.setdefault(name, {})))
        self._refer(place.schema, {"$ref": f"#/$defs/{self._names[node]}"})
        return True

    def _refer(self, schema: Schema, reference: Schema) -> None:
        schema.update(reference)


class _Strict(_Referring):
    kept = _Writer.kept | {*NUMBER_BOUNDS, "format", "pattern", "minItems", "maxItems"}

    def __init__(self, outline: Outline) -> None:
        super().__init__(outline)
        self._optional: list[Schema] = []

    def write(self) -> Schema:
        schema = super().write()
        for member in self._optional:
            if "anyOf" in member:
                member["anyOf"].append({"type": "null"})
            else:
                inner = {key: member.pop(key) for key in list(member) if key != "description"}
                member["anyOf"] = [inner, {"type": "null"}]
        return schema

    def _keeps(self, keyword: str, value: Any) -> bool:
        if keyword == "format":
            return value in _STRICT_FORMATS
        if keyword == "enum" and any("\\" in json_text.dumps(option) for option in value):
            return False  # It refuses a quote or a line break in a literal.
        return super()._keeps(keyword, value)

    def _spell_out(self, place: _Place) -> None:
        super()._spell_out(place)
        node, schema = place.node, place.schema
        if node.type == "object":
            schema |= {"required": list(schema["properties"]), "additionalProperties": False}
            self._optional += [
                schema["properties"][self._outline.alias(name)]
                for name, member in node.properties.items()
                if name not in node.required and not member.takes_null
            ]

    def _refer(self, schema: Schema, reference: Schema) -> None:
        # A `$ref` may have nothing beside it, but an `anyOf` may.
        schema.update({"anyOf": [reference]} if schema else reference)


class _Inlining(_Writer):
    def __init__(self, outline: Outline) -> None:
        super().__init__(outline)
        self._first: dict[Node, str] = {}
        self._spare = _MAX_REPEATED

    def _keeps(self, keyword: str, value: Any) -> bool:
        of_booleans = keyword == "enum" and isinstance(value[0], bool)
        return not of_booleans and super()._keeps(keyword, value)

    def _stand_in(self, place: _Place) -> bool:
        node, schema = place.node, place.schema
        # Its members take two levels, and what each of them holds takes one more.
        fits = place.depth + 3 <= _MAX_DEPTH or not node.children
        if fits and node not in self._first:
            self._first[node] = place.path.removeprefix(".")
            return False
        if fits and node not in place.above and node.size <= self._spare:
            self._spare -= node.size
            return False
        self._spell_out(_Place(Node(node.type), schema))
        if node in self._first:
            describe(schema, f"Has the same form as `{self._first[node]}`.")
        return True
