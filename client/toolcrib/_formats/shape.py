"""What a JSON Schema says about one value, for reading values as people type them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any
from urllib.parse import unquote

_BOOLEANS = {
    **dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True),
    **dict.fromkeys(("0", "off", "f", "false", "n", "no"), False),
}
_DIGITS = r"[0-9](?:_?[0-9]){0,1000}"
_INTEGER = re.compile(rf"([+-]?{_DIGITS})(?:\.0+)?")
_NUMBER = re.compile(
    rf"[+-]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][+-]?[0-9]{{1,3}})?"
)
_TYPE_NAMES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}


def type_name(value: object) -> str:
    """The JSON type of a parsed value."""
    return "null" if value is None else _TYPE_NAMES.get(type(value), "number")


def follow_ref(root: Any, reference: object) -> Any:
    """What a `$ref` points at, if it is a JSON pointer into `root`. Otherwise None."""
    if not (isinstance(reference, str) and (reference == "#" or reference.startswith("#/"))):
        return None
    node = root
    for step in reference.split("/")[1:]:
        if isinstance(node, list) and step.isdecimal() and len(step) < 10 and int(step) < len(node):
            node = node[int(step)]
        elif isinstance(node, dict):
            # Many documents leave a name's "%" as it is, though a pointer should encode it.
            names = (each.replace("~1", "/").replace("~0", "~") for each in (unquote(step), step))
            node = next((node[name] for name in names if name in node), None)
        else:
            return None
    return node


def fold(key: str) -> str:
    """A key in the spelling that settings are declared in."""
    return key.strip().lower().replace("-", "_")


class Shape:
    """A schema with its references followed and its alternatives merged.

    It only guides reading. Whether the value that was read is valid is for a validator to say.
    """

    def __init__(self, *schemas: Any, root: Any = None) -> None:
        self._root = schemas[0] if root is None and schemas else root
        self._nodes: list[dict[str, Any]] = []
        pending = list(schemas)
        while pending:
            node = pending.pop(0)
            if isinstance(node, dict) and not any(node is seen for seen in self._nodes):
                self._nodes.append(node)
                pending.append(follow_ref(self._root, node.get("$ref")))
                for keyword in ("anyOf", "oneOf", "allOf"):
                    pending.extend(node.get(keyword, ()))

    def _all(self, keyword: str) -> list[Any]:
        return [node[keyword] for node in self._nodes if keyword in node]

    def get(self, keyword: str, default: Any = None) -> Any:
        """The outermost value of a keyword."""
        return next(iter(self._all(keyword)), default)

    @cached_property
    def types(self) -> set[str]:
        """The JSON types that it names. Empty if it names none."""
        types = {type_name(option) for options in self._all("enum") for option in options}
        types.update(map(type_name, self._all("const")))
        for named in self._all("type"):
            types.update(named if isinstance(named, list) else [named])
        return types

    @cached_property
    def properties(self) -> dict[str, "Shape"]:
        groups = self._all("properties")
        return {
            name: Shape(*(group[name] for group in groups if name in group), root=self._root)
            for name in dict.fromkeys(name for group in groups for name in group)
        }

    @cached_property
    def items(self) -> "Shape":
        return Shape(*self._all("items"), root=self._root)

    def member(self, name: str) -> "Shape":
        """The shape of an object's member, declared or not."""
        if declared := self.properties.get(name):
            return declared
        # Whatever the name, or a secret in a dict whose keys have a pattern would go unmasked.
        by_pattern = (each for group in self._all("patternProperties") for each in group.values())
        return Shape(*self._all("additionalProperties"), *by_pattern, root=self._root)

    def spelling(self, key: str) -> str:
        """The declared name for a key that may be an alias or in another letter case."""
        names = {
            alias: name
            for name, member in self.properties.items()
            for alias in member.get("x-aliases", ())
        } | {name: name for name in self.properties}
        return names.get(key) or {fold(a): name for a, name in names.items()}.get(fold(key), key)

    def scalars(self, value: Any) -> Iterator[tuple["Shape", Any]]:
        """Every scalar in a value, with its shape. What is said of a list holds for its items."""
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self.member(self.spelling(str(key))).scalars(item)
        elif isinstance(value, list | tuple | set):
            marks = {k: v for node in self._nodes for k, v in node.items() if k.startswith("x-")}
            items = Shape(*self._all("items"), marks, root=self._root)
            for item in value:
                yield from items.scalars(item)
        else:
            yield self, value

    def stood_in_for(self, given: dict[str, Any]) -> set[str]:
        """The members that need not be given, since a shorthand among `given` covers them."""
        return {
            covered
            for name, value in given.items()
            if value is not None
            for covered in self.member(name).get("x-shorthand-for", ())
        }

    def coerce(self, value: Any) -> Any:
        """A scalar as the type that is wanted, where pydantic would read it so. Else unchanged."""
        if type_name(value) in self.types or not isinstance(value, str | int | Decimal):
            return value
        text = str(int(value) if isinstance(value, bool) else value)
        if "integer" in self.types and (whole := _INTEGER.fullmatch(text.strip())):
            return int(whole[1])
        if "number" in self.types and _NUMBER.fullmatch(text.strip()):
            return Decimal(text.strip())
        if "boolean" in self.types:
            return _BOOLEANS.get(text.lower(), value)
        return value
