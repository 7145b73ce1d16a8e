"""YAML as plain values, for settings files and OpenAPI documents.

It is read as JSON would be: a key is always text, and so are `on`, `no` and `2020-02-02`. Values
are built straight from the parser's events, which takes a fraction of the time that `yaml.load`
does, needs no stack, and lets a limit stop it early.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from toolcrib._protocol.limits import describe_size

_VALUE_BYTES = 16
_NO_BREAK = re.compile(r" *(?:-|(?:- +)?[^\s:]+:)?\xa0")
"""The start of a line that was pasted from a web page."""
_RETYPE = "it has a no-break space where YAML needs a plain one. Type the spaces again"
_MERGE = object()


class YamlError(ValueError):
    """The cause and its remedy, with no full stop. It quotes no value, which may be a password."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


@dataclass(slots=True)
class _Collection:
    """A sequence or a mapping whose end has not come yet. A mapping's items alternate."""

    start: Any
    is_mapping: bool = False
    size_before: int = 0
    items: list[Any] = field(default_factory=list)
    events: list[Any] = field(default_factory=list)
    """The event with which each item began."""
    height: int = 0


class YamlReader(ABC):
    """Reads one document. A subclass sets the limits, and says what a scalar means."""

    WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}

    loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    max_depth: int
    max_values: int
    max_aliased_bytes: int
    """What aliases may add to a document. A value counts as its text and `_VALUE_BYTES`."""
    size_remedy: str

    def __init__(self) -> None:
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """Each one's value, and its size and height with aliases expanded."""
        self._aliased = 0

    @abstractmethod
    def scalar(self, event: Any) -> Any:
        """The value of a scalar that is not a key."""

    @abstractmethod
    def repeated_key(self, key: str, event: Any) -> None:
        """Raise `YamlError`, or return to let the last value count."""

    def odd_key(self, key: Any, event: Any) -> str:
        """The text for a key that is a collection, or an alias of something other than text."""
        raise self.error(event, "a key must be text. Quote a value that starts with { or [")

    def odd_merge(self, event: Any) -> None:
        raise self.error(event, "<< merges mappings only")

    def built(self, collection: Any, items: list[Any], events: list[Any]) -> None:  # noqa: B027
        """Called for each sequence and mapping, with what was written in it and where."""

    def events(self, source: str | bytes) -> Iterator[Any]:
        return iter(self.loader(source).get_event, None)

    @staticmethod
    def error(event: Any, cause: str) -> YamlError:
        return YamlError(event.start_mark.line + 1, cause)

    def read(self, source: str | bytes) -> Any:
        """Raises `YamlError`, or PyYAML's `ReaderError` for what is not text."""
        try:
            return self._build(source)
        except yaml.MarkedYAMLError as error:
            raise self._explain(error, source) from None

    def _build(self, source: str | bytes) -> Any:
        top = _Collection(None)
        above: list[_Collection] = []
        size = 0
        for count, event in enumerate(self.events(source)):
            kind = type(event)
            if kind is yaml.ScalarEvent:
                is_key = top.is_mapping and not len(top.items) % 2
                top.items.append(value := self._key(event) if is_key else self.scalar(event))
                top.events.append(event)
                size += (own := len(event.value) + _VALUE_BYTES)
                if event.anchor:
                    self._anchors[event.anchor] = (value, own, 0)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                top.events.append(event)
                above.append(top)
                top = _Collection(event, kind is yaml.MappingStartEvent, size)
                size += _VALUE_BYTES
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                done, top = top, above.pop()
                top.items.append(value := self._mapping(done) if done.is_mapping else done.items)
                self.built(value, done.items, done.events)
                top.height = max(top.height, done.height + 1)
                if anchor := done.start.anchor:
                    self._anchors[anchor] = (value, size - done.size_before, done.height + 1)
            elif kind is yaml.AliasEvent:
                value, own, height = self._alias(event)
                top.items.append(value)
                top.events.append(event)
                top.height = max(top.height, height)
                size += own
            if len(above) + top.height > self.max_depth:
                raise self.error(event, self._too_deep())
            if count > self.max_values:
                raise self.error(event, f"it has more than {self.max_values:,} values. Split it")
        documents = [at for at, item in enumerate(top.items) if item is not None]
        if len(documents) > 1:
            cause = "it holds several YAML documents, divided by `---`. Keep one"
            raise self.error(top.events[documents[1]], cause)
        return top.items[documents[0]] if documents else None

    def _key(self, event: Any) -> Any:
        if event.style or event.tag:
            return event.value
        if event.value.startswith("\xa0"):  # It looks indented, and would land in an outer mapping.
            raise self.error(event, _RETYPE)
        return _MERGE if event.value == "<<" else event.value

    def _alias(self, event: Any) -> tuple[Any, int, int]:
        if (found := self._anchors.get(event.anchor)) is None:
            cause = 'a value starts with "*", and follows no complete anchor. Put it in quotes'
            raise self.error(event, cause)
        self._aliased += found[1]
        if self._aliased > self.max_aliased_bytes:
            limit = describe_size(self.max_aliased_bytes)
            raise self.error(event, f"its aliases expand to more than {limit}. {self.size_remedy}")
        return found

    def _mapping(self, done: _Collection) -> dict[str, Any]:
        members: dict[str, Any] = {}
        merged: list[dict[str, Any]] = []
        written = zip(done.items[::2], done.items[1::2], done.events[::2], strict=True)
        for key, value, event in written:
            if key is _MERGE:
                for other in value if isinstance(value, list) else [value]:
                    if isinstance(other, dict):
                        merged.append(other)
                    else:
                        self.odd_merge(event)
                continue
            name = key if type(key) is str else self.odd_key(key, event)
            if name in members:
                self.repeated_key(name, event)
            members[name] = value
        for other in merged:
            for name, value in other.items():
                members.setdefault(name, value)
        return members

    def _too_deep(self) -> str:
        return f"it is nested more than {self.max_depth} levels deep. {self.size_remedy}"

    def _explain(self, error: yaml.MarkedYAMLError, source: str | bytes) -> YamlError:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = error.problem or "it cannot be parsed"
        if "nesting depth" in cause:  # libyaml has a limit too, and it reads ahead.
            return YamlError(line, self._too_deep())
        if isinstance(source, bytes):
            source = (error.problem_mark and error.problem_mark.buffer) or ""
        for number, text in enumerate(source.split("\n", line)[:line], 1):
            if text.startswith("```"):
                return YamlError(number, "it is a Markdown fence. Remove the lines with ```")
            # The parser may stumble a line later. Further up, a text may hold one by right.
            if number >= line - 1 and _NO_BREAK.match(text):
                return YamlError(number, _RETYPE)
        if "'\\t'" in cause:
            return YamlError(line, "a tab is used to indent. Use spaces")
        if "alias" in cause or "tag handle" in cause:  # PyYAML would quote the value.
            return YamlError(line, 'a value starts with "*" or "!". Put it in quotes')
        if error.context and error.context_mark:
            cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
        remedy = "Check the quotes, and indent with spaces"
        return YamlError(line, f"it is not valid YAML: {cause}. {remedy}")
