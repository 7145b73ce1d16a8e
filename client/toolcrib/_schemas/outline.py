"""A tool's input schema as a graph that has only what every provider can express.

References are followed, `allOf` is merged, and each node is one type or a choice of nodes. The
graph may allow more than the schema does: the gateway validates each call against the original.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.shape import follow_ref
from toolcrib._schemas import keywords, names
from toolcrib._schemas.keywords import Schema

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_UNIONS = ("anyOf", "oneOf")
_SHAPING = keywords.CONSTRAINTS | {
    *("type", "enum", "const", "items"),
    *("properties", "required", "additionalProperties", "unevaluatedProperties"),
}
_ADMITTING = ("if", "dependentSchemas", "unevaluatedProperties")
"""Keywords that can declare properties which the graph does not show."""

_MAX_UNION_DEPTH = 8
_MAX_COMBINATIONS = 64
_NODE_COST = 16


@dataclass(eq=False)
class Node:
    """What one value may be. With no `type` and no `options`, it may be anything."""

    type: str = ""
    options: list["Node"] = field(default_factory=list)
    """A single option stands for that node, with annotations of this one's."""
    keywords: Schema = field(default_factory=dict)
    name: str = ""
    """What the schema called it, if it was a definition."""
    items: "Node | None" = None
    properties: dict[str, "Node"] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    rest: "Node | bool | None" = True
    """An object's other members. None if the schema declares some and is silent on the rest."""
    takes_null: bool = field(init=False)

    def __post_init__(self) -> None:
        self.takes_null = self.type == "null" or any(one.takes_null for one in self.options)

    @property
    def target(self) -> "Node":
        """The node that it stands for, which is itself unless it has a single option."""
        return self.options[0] if len(self.options) == 1 else self

    @property
    def children(self) -> list["Node"]:
        others = [node for node in (self.items, self.rest) if isinstance(node, Node)]
        return [*self.options, *self.properties.values(), *others]

    @cached_property
    def leaves(self) -> list["Node"]:
        """Its choices, and theirs, down to those that are not choices."""
        found: dict[Node, None] = {}
        pending = [self]
        while pending:
            if (node := pending.pop()) not in found:
                found[node] = None
                pending.extend(reversed(node.options))
        return [node for node in found if not node.options]

    @cached_property
    def size(self) -> int:
        """About how many characters it takes to write, without its children."""
        keys = sum(map(len, self.properties))
        return len(json_text.dumps(self.keywords)) + keys + _NODE_COST * (1 + len(self.children))


class Outline:
    """One tool's arguments."""

    def __init__(self, schema_json: str) -> None:
        self.forms = _Reader(schema_json).read()
        """The objects that the arguments may be: several, if the schema's root is a choice."""
        self.root = _merged(self.forms)
        self.depths = _depths(self.root)
        """Every node, with the least number of objects and arrays that it is inside."""
        self.aliases = names.aliases(name for node in self.depths for name in node.properties)

    def alias(self, name: str) -> str:
        return self.aliases.get(name, name)


@lru_cache(maxsize=256)
def outline_of(schema_json: str) -> Outline:
    return Outline(schema_json)


def _depths(root: Node) -> dict[Node, int]:
    depths: dict[Node, int] = {}
    pending = deque([(root, 0)])
    while pending:
        node, depth = pending.popleft()
        if node not in depths:
            depths[node] = depth
            if node.options:
                pending.extendleft((option, depth) for option in node.options)
            else:
                pending.extend((child, depth + 1) for child in node.children)
    return depths


def _merged(forms: list[Node]) -> Node:
    """One object that takes the arguments of every form. No provider takes a choice at the root."""
    if len(forms) == 1:
        about = {key: value for key, value in forms[0].keywords.items() if key != "default"}
        return replace(forms[0], keywords=about)
    choices: dict[str, dict[Node, None]] = {}
    for form in forms:
        for name, node in form.properties.items():
            choices.setdefault(name, {})[node] = None
    rest: bool | None = None
    if any(form.rest for form in forms):
        rest = True
    elif all(form.rest is False for form in forms):
        rest = False
    return Node(
        "object",
        properties={name: _either(list(nodes), {}) for name, nodes in choices.items()},
        required=frozenset.intersection(*(form.required for form in forms)),
        rest=rest,
    )


def _either(options: list[Node], about: Schema) -> Node:
    if len(options) == 1:
        if not about:
            return options[0]
        if len(options[0].options) == 1:
            return Node(options=options[0].options, keywords=options[0].keywords | about)
    return Node(options=options, keywords=about)


class _Reader:
    """Builds the graph breadth first, on a budget that is linear in the schema's length.

    Merging can multiply a schema beyond any bound. Once the budget is spent, what remains is left
    as "anything", and breadth first makes that the deepest part.
    """

    def __init__(self, schema_json: str) -> None:
        self._schema = json_text.loads(schema_json)
        self._budget = 16 * len(schema_json) + 200_000
        self._known: dict[object, Node | None] = {}
        self._unfilled: deque[tuple[Node, list[Schema]]] = deque()
        self._tuples: dict[int, Schema] = {}

    def read(self) -> list[Node]:
        root = self._node([self._schema]) or Node()
        while self._unfilled and self._budget > 0:
            node, parts = self._unfilled.popleft()
            (self._fill_object if node.type == "object" else self._fill_array)(node, parts)
        forms = [leaf if leaf.type else Node("object") for leaf in root.leaves]
        return [form for form in forms if form.type == "object"] or [Node("object")]

    def _parts(self, schemas: list[Any]) -> tuple[list[Schema], str] | None:
        """Every schema that a value must satisfy, and its definition's name. None if none can."""
        parts: dict[int, Schema] = {}
        name = ""
        pending = deque(schemas)
        while pending and self._budget > 0:
            self._budget -= _NODE_COST
            if (part := pending.popleft()) is False:
                return None
            if isinstance(part, dict) and id(part) not in parts:
                parts[id(part)] = part
                if isinstance(reference := part.get("$ref"), str):
                    name = name or reference.rpartition("/")[2]
                    pending.append(follow_ref(self._schema, reference))
                pending.extend(_listed(part.get("allOf")))
        return list(parts.values()), name

    def _node(
        self,
        schemas: list[Any],
        beside: tuple[Schema, ...] = (),
        chosen: frozenset[int] = frozenset(),
    ) -> Node | None:
        """The node for all of `schemas` at once, or None if they allow nothing.

        For a branch of a union, `beside` has what the union stood beside, and `chosen` the unions
        that have been entered.
        """
        if (found := self._parts(schemas)) is None:
            return None
        if self._budget <= 0:
            return Node()
        self._budget -= _NODE_COST * len(beside)
        inherited = tuple(map(id, beside))
        parts = [part for part in found[0] if id(part) not in inherited]
        own = [part for part in parts if _shapes(part, chosen)]
        entered = chosen & {id(union) for part in (*beside, *own) for union in _unions(part)}
        key = (inherited, tuple(map(id, own)), entered)
        if key not in self._known:
            self._known[key] = self._build([*own, *beside], keywords.annotations(own), chosen)
        if (node := self._known[key]) is None:
            return None
        node.name = node.name or found[1]
        # What is said beside a `$ref` stays apart, so that the definition is still shared.
        notes = [part for part in parts if not _shapes(part, frozenset())]
        noted = (key, tuple(map(id, notes)))
        if noted not in self._known:
            self._known[noted] = self._choice([node], keywords.annotations(notes))
        return self._known[noted]

    def _choice(self, options: list[Node], about: Schema) -> Node:
        node = _either(options, about)
        return node if node is options[0] else self._paid(node)

    def _paid(self, node: Node) -> Node:
        self._budget -= len(json_text.dumps(node.keywords))
        return node

    def _build(self, parts: list[Schema], about: Schema, chosen: frozenset[int]) -> Node | None:
        unions = [union for part in parts for union in _unions(part) if id(union) not in chosen]
        combinations = math.prod(map(len, unions[:_MAX_UNION_DEPTH]))
        if unions and (
            len(chosen) + len(unions) <= _MAX_UNION_DEPTH
            and (len(unions) == 1 or combinations <= _MAX_COMBINATIONS)
        ):
            chosen |= {id(unions[0])}
            beside = tuple(part for part in parts if _shapes(part, chosen))
            branches = (self._node([branch], beside, chosen) for branch in unions[0])
            options = list(dict.fromkeys(filter(None, branches)))
        else:
            # A union that is passed over may declare properties, so the object must stay open.
            options = self._leaves([*parts, {"unevaluatedProperties": True}] if unions else parts)
            if len(options) == 1:
                self._budget -= len(json_text.dumps(about))
                options[0].keywords |= about
                return options[0]
        return self._choice(options, about) if options else None

    def _leaves(self, parts: list[Schema]) -> list[Node]:
        self._budget -= sum(len(_listed(part.get("enum"))) for part in parts)
        values = keywords.allowed_values(parts)
        leaves = []
        for kind in _types(parts, values):
            node = Node(kind, keywords=keywords.constraints(parts, kind))
            if values is not None:
                if not (own := [value for value in values if kind in keywords.types_of(value)]):
                    continue
                if kind != "null":
                    node.keywords["enum"] = own
            if kind in ("object", "array"):
                self._unfilled.append((node, parts))
            leaves.append(self._paid(node))
        return leaves

    def _fill_object(self, node: Node, parts: list[Schema]) -> None:
        declared: dict[str, list[Any]] = {}
        for part in parts:
            if isinstance(properties := part.get("properties"), dict):
                for name, schema in properties.items():
                    declared.setdefault(name, []).append(schema)
        patterned = any("patternProperties" in part for part in parts)
        rest = [True] if patterned else _all(parts, "additionalProperties")
        required = [n for p in parts for n in _listed(p.get("required")) if isinstance(n, str)]
        for name in required:
            declared.setdefault(name, rest)
        self._budget -= len(required) + sum(map(len, declared))
        for name, schemas in declared.items():
            if member := self._node(schemas):
                node.properties[name] = member
        node.required = frozenset(required) & frozenset(node.properties)
        if rest:
            others = self._node(rest)
            node.rest = others if others and (others.type or others.options) else others is not None
        elif not any(part.get(keyword) for part in parts for keyword in _ADMITTING):
            if False in _all(parts, "unevaluatedProperties"):
                node.rest = False
            elif node.properties:
                node.rest = None

    def _fill_array(self, node: Node, parts: list[Schema]) -> None:
        node.items = self._node([self._any_item(part) for part in parts])
        if node.items is None:
            node.keywords["maxItems"] = 0

    def _any_item(self, part: Schema) -> Any:
        """The schema of an array's items. For a tuple, the choice of all of its places."""
        places, rest = part.get("prefixItems"), part.get("items", True)
        if isinstance(rest, list):
            places, rest = rest, part.get("additionalItems", True)
        if not isinstance(places, list):
            return rest
        if part.get("maxItems") in range(len(places) + 1):
            rest = False
        # Kept, because nodes are known by the identity of their schemas.
        return self._tuples.setdefault(id(part), {"anyOf": [*places, rest]})


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _all(parts: list[Schema], keyword: str) -> list[Any]:
    return [part[keyword] for part in parts if keyword in part]


def _unions(part: Schema) -> list[list[Any]]:
    return [part[keyword] for keyword in _UNIONS if _listed(part.get(keyword))]


def _shapes(part: Schema, chosen: frozenset[int]) -> bool:
    """Whether it limits a value by itself, apart from the unions that have been entered."""
    if any(keyword in part for keyword in _SHAPING):
        return True
    return any(id(union) not in chosen for union in _unions(part))


def _types(parts: list[Schema], values: list[Any] | None) -> Iterable[str]:
    """The types that all parts allow. Where none names any, those that its keywords imply."""
    named = [[kinds] if isinstance(kinds, str) else _listed(kinds) for kinds in _all(parts, "type")]
    if named:
        kinds = {
            kind
            for kind in _TYPES
            if all(kind in some or (kind == "integer" and "number" in some) for some in named)
        }
    elif values is not None:
        kinds = {min(keywords.types_of(value)) for value in values}
    elif any(_all(parts, key) for key in ("properties", "required", "additionalProperties")):
        return ["object"]
    else:
        return ["array" if _all(parts, "items") or _all(parts, "prefixItems") else ""]
    if "number" in kinds:
        kinds.discard("integer")
    return [kind for kind in _TYPES if kind in kinds]
