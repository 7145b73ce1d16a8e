"""A document's schemas as a graph of what a request may hold.

`$ref` is followed and `allOf` is merged, since that is the only way to see that one member's
`required` names another's `readOnly` property. A node is made once for all operations, and its
children only when somebody looks, so cycles and huge documents cost only what is used.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi import _keywords
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._keywords import Schema
from toolcrib_worker.toolkits.sources._openapi._unions import Unions
from toolcrib_worker.toolkits.sources._openapi._values import flag, listed, mapping, size_of, text

_MAX_PARTS = 500
_SHAPING = _keywords.LIMITING | {
    *("properties", "required", "additionalProperties", "patternProperties"),
    *("unevaluatedProperties", "items", "prefixItems", "anyOf", "oneOf", "discriminator"),
}
_NOTES = frozenset(
    {"description", "default", "example", "examples", "deprecated", "readOnly", "writeOnly"}
    | {"nullable", "x-nullable", "xml"}
)


class Node:
    """One schema. `inner` has the keywords that hold nodes, or lists or maps of them.

    A node whose `inner` has `$ref` only adds notes to the node that it refers to.
    """

    def __init__(
        self,
        keywords: Schema,
        inner: Schema | Callable[[], Schema] | None = None,
        name: str = "",
        xml: Schema | None = None,
    ) -> None:
        self.keywords = keywords
        self._inner = inner or {}
        self.name = name
        """What the document calls it, if anything."""
        self.xml = xml or {}

    @cached_property
    def inner(self) -> Schema:
        return self._inner() if callable(self._inner) else self._inner

    @property
    def target(self) -> "Node":
        refers = isinstance(self._inner, dict) and self._inner.get("$ref")
        return refers.target if refers else self

    @property
    def type(self) -> str:
        """The first one that it names, if any."""
        types = listed(self.target.keywords.get("type"))
        return next((kind for kind in types if kind != "null"), "")

    @property
    def properties(self) -> dict[str, "Node"]:
        return mapping(self.target.inner.get("properties"))

    @cached_property
    def children(self) -> list["Node"]:
        found: list[Any] = []
        for held in self.inner.values():
            found += held.values() if isinstance(held, dict) else listed(held)
        return [child for child in found if isinstance(child, Node)]

    @cached_property
    def size(self) -> int:
        """Its bytes, without its description and its children."""
        names = [list(held) if isinstance(held, dict) else "" for held in self.inner.values()]
        plain = {key: value for key, value in self.keywords.items() if key != "description"}
        return size_of([plain, *self.inner, *names])

    def noted(self, notes: Schema) -> "Node":
        return Node(notes, {"$ref": self}, xml=self.xml) if notes else self


class _Parts(NamedTuple):
    """All that one value must satisfy. Where two disagree, the earlier one counts."""

    schemas: list[Schema]
    identities: set[int]
    name: str
    fault: str


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._unions = Unions(document)
        self._known: dict[object, tuple[Node, list[Schema]]] = {}
        """The parts are kept since the key has their `id`."""
        self.faults: list[str] = []
        """The references that led nowhere, and so stand for any value."""

    def whole(self, raw: Any) -> Node:
        """The schema of a parameter or a body. Raises `Unimportable` if it cannot be found."""
        parts = self._parts([raw])
        if parts.fault and not parts.schemas[1:]:
            raise Unimportable(parts.fault)
        return self._node(parts)

    def _of(self, *raws: Any) -> Node:
        return self._node(self._parts(list(raws)))

    def _parts(self, raws: list[Any]) -> _Parts:
        schemas, seen, name, fault = list[Schema](), set[int](), "", ""
        pending = raws[::-1]
        while pending and len(seen) < _MAX_PARTS:
            if not isinstance(part := pending.pop(), dict) or id(part) in seen:
                continue
            seen.add(id(part))
            if isinstance(reference := part.get("$ref"), str):
                name = name or reference.rpartition("/")[2]
                try:
                    pending.append(self._document.follow(reference))
                except Unimportable as error:
                    fault = str(error)
                if self._document.version < (3, 1):  # What limits the value beside it is ignored.
                    part = {key: value for key, value in part.items() if key in _NOTES}
            schemas.append(part)
            pending += listed(part.get("allOf"))
        return _Parts(schemas, seen, name, fault)

    def _node(self, parts: _Parts) -> Node:
        if parts.fault:
            self.faults.append(parts.fault)
        shaping = [part for part in parts.schemas if not _SHAPING.isdisjoint(part)]
        said = _merged(parts.schemas)
        nullable = bool(flag(said.get("nullable", said.get("x-nullable"))))
        unions = [union for part in shaping for union in self._unions.of(part, parts.identities)]
        key = (tuple(map(id, shaping)), tuple(map(id, unions)), nullable)
        if key not in self._known:
            self._known[key] = self._build(shaping, unions, nullable, parts.name), shaping
        node = self._known[key][0]
        if len(parts.schemas) == 1 and shaping:
            return node
        notes = _keywords.notes(said, node.keywords)
        notes = {key: value for key, value in notes.items() if node.keywords.get(key) != value}
        xml = mapping(said.get("xml"))
        return Node(notes, {"$ref": node}, xml=xml) if notes or xml != node.xml else node

    def _build(
        self, parts: list[Schema], unions: list[list[Any]], nullable: bool, name: str
    ) -> Node:
        said = _merged(parts)
        keywords = _keywords.limits(said, nullable=nullable)
        keywords |= _keywords.notes(said, keywords)
        inner = partial(self._inner, parts, unions, nullable)
        return Node(keywords, inner, name, mapping(said.get("xml")))

    def _inner(self, parts: list[Schema], unions: list[list[Any]], nullable: bool) -> Schema:
        said = _merged(parts)
        types = _keywords.types_of(said) or ["array", "object"]
        inner: Schema = {}
        if "object" in types:
            inner |= self._members(parts)
            inner |= self._other_members(said, may_close=not unions)
        if "array" in types:
            inner |= self._items(parts, said)
        null = [Node({"type": "null"})] if nullable else []
        choices = [{"anyOf": [*dict.fromkeys(map(self._of, union)), *null]} for union in unions]
        if len(choices) > 1:
            return inner | {"allOf": [Node({}, choice) for choice in choices]}
        return inner | choices[0] if choices else inner

    def _members(self, parts: list[Schema]) -> Schema:
        declared: dict[str, list[Any]] = {}
        required: list[str] = []
        for part in reversed(parts):
            for name, raw in mapping(part.get("properties")).items():
                declared.setdefault(name, []).insert(0, raw)
                if flag(mapping(raw).get("required")):
                    required.append(name)
            if isinstance(part.get("required"), list):
                required += filter(None, map(text, part["required"]))
        found = {name: self._parts(raws) for name, raws in declared.items() if raws[0] is not False}
        writable = [n for n, one in found.items() if not flag(_merged(one.schemas).get("readOnly"))]
        # An object of which nothing can be written refers to another, by what identifies that.
        kept = writable or [name for name in found if name in required] or found
        properties = {name: self._node(found[name]) for name in kept}
        asked = [name for name in required if name in writable or name not in declared]
        members = {"properties": properties, "required": list(dict.fromkeys(asked))}
        return {keyword: held for keyword, held in members.items() if held}

    def _other_members(self, said: Schema, *, may_close: bool) -> Schema:
        """An object with a union stays open, since the union's branches bring further members."""
        found: Schema = {}
        patterned = mapping(said.get("patternProperties"))
        if any(_keywords.usable_pattern(pattern) != pattern for pattern in patterned):
            return found
        if patterned:
            found["patternProperties"] = {key: self._of(raw) for key, raw in patterned.items()}
        rest = said.get("additionalProperties", said.get("unevaluatedProperties"))
        if isinstance(rest, dict) and may_close:
            found["additionalProperties"] = self._of(rest)
        elif flag(rest) or (flag(rest) is False and may_close):
            found["additionalProperties"] = flag(rest)
        return found

    def _items(self, parts: list[Schema], said: Schema) -> Schema:
        places = listed(said.get("prefixItems"))
        if isinstance(said.get("items"), list) and len(said["items"]) > 1:
            places = said["items"]
        raws = list(_item_schemas(parts))
        if _keywords.enum_is_for_items(said):
            raws.append({"enum": said["enum"]})
        found: Schema = {"prefixItems": list(map(self._of, places))} if places else {}
        return found | {"items": self._of(*raws)} if raws else found


def _item_schemas(parts: list[Schema]) -> Iterator[Any]:
    for part in parts:
        if len(items := listed(part.get("items"))) == 1:
            yield items[0]


def _merged(parts: list[Schema]) -> Schema:
    if len(parts) == 1:
        return parts[0]
    return {keyword: value for part in reversed(parts) for keyword, value in part.items()}
