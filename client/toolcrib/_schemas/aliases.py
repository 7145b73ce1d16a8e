"""Turning a model's arguments back into the tool's own."""

import contextlib
from collections.abc import Mapping
from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.suggest import quote
from toolcrib._schemas import keywords
from toolcrib._schemas.outline import Node, Outline


def restore(text: str, outline: Outline, *, strict: bool) -> str:
    """JSON with aliases undone, and without the nulls that strict mode gives for "left out".

    Text that needs no change stays as it is. Raises `JsonError`.
    """
    if not (strict or outline.aliases):
        return text
    restorer = _Restorer(outline, strict)
    restored = restorer.restore(json_text.parse_object(text), outline.root)
    return json_text.dumps(restored) if restorer.changed else text


def explain(error: str, aliases: Mapping[str, str]) -> str:
    """An error speaks of the tool's own names, which the model may not use."""
    named = [f"{new} for {quote(old)}" for old, new in aliases.items() if old in error]
    return f"{error} Write {', '.join(named)}." if named else error


def _unquoted(text: str, node: Node) -> Any:
    """The gateway would repair JSON in a string, and the aliases in it would then be sent on."""
    types = {leaf.type for leaf in node.leaves}
    if types.isdisjoint({"", "string"}) and text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(json_text.JsonError):
            return json_text.parse(text)
    return text


class _Restorer:
    """Walks a value beside the outline, so that the keys of a free-form object stay the user's."""

    def __init__(self, outline: Outline, strict: bool) -> None:
        self.changed = False
        self._originals = {alias: name for name, alias in outline.aliases.items()}
        self._strict = strict
        self._fitting: dict[tuple[int, Node], bool] = {}

    def restore(self, value: Any, node: Node | bool | None) -> Any:
        if isinstance(value, str) and isinstance(node, Node):
            value = _unquoted(value, node)
        if not isinstance(value, dict | list) or not isinstance(node, Node):
            return value
        if (form := self._form_of(value, node)) is None:
            return value
        if isinstance(value, list):
            return [self.restore(item, form.items) for item in value]
        restored = {}
        for key, member in value.items():
            name = self._name(key, form)
            if name != key and name in value:
                raise json_text.JsonError(
                    f"{quote(key)} stands for {quote(name)}; give only the first"
                )
            if self._is_left_out(name, member, form):
                self.changed = True
            else:
                self.changed |= name != key
                restored[name] = self.restore(member, form.properties.get(name, form.rest))
        return restored

    def _name(self, key: str, form: Node) -> str:
        original = self._originals.get(key, key)
        return original if original in form.properties else key

    def _is_left_out(self, name: str, member: Any, form: Node) -> bool:
        optional = name in form.properties and name not in form.required
        return self._strict and member is None and optional

    def _form_of(self, value: dict[str, Any] | list[Any], node: Node) -> Node | None:
        """The branch that the model most likely meant."""

        def likeness(form: Node) -> tuple[bool, int, int]:
            keys = value if isinstance(value, dict) else ()
            declared = sum(self._name(key, form) in form.properties for key in keys)
            return self._fits(value, form), declared, -len(form.properties)

        forms = [leaf for leaf in node.leaves if leaf.type in keywords.types_of(value)]
        return forms[0] if len(forms) == 1 else max(forms, key=likeness, default=None)

    def _fits(self, value: Any, node: Node | bool | None) -> bool:
        """Whether types, names and listed values agree. Bounds are for the gateway to check."""
        if not isinstance(node, Node):
            return node is not False
        if (key := (id(value), node)) not in self._fitting:
            self._fitting[key] = any(self._fits_leaf(value, leaf) for leaf in node.leaves)
        return self._fitting[key]

    def _fits_leaf(self, value: Any, leaf: Node) -> bool:
        if leaf.type not in keywords.types_of(value):
            return not leaf.type
        if isinstance(value, list):
            return all(self._fits(item, leaf.items) for item in value)
        if not isinstance(value, dict):
            return value in leaf.keywords.get("enum", [value])
        named = {self._name(key, leaf): member for key, member in value.items()}
        return leaf.required <= named.keys() and all(
            self._is_left_out(name, member, leaf)
            or self._fits(member, leaf.properties.get(name, leaf.rest))
            for name, member in named.items()
        )
