"""JSON or YAML text as plain values.

YAML is read as JSON would be: a key is always text, and so are `on`, `no` and `2020-02-02`. A
fraction is a `Decimal`. Values are built straight from the parser's events, which takes a fraction
of the time that `yaml.load` does, needs no stack, and lets a limit stop it early.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import yaml

from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._settings import MIB

MAX_DEPTH = 200
MAX_VALUES = 5_000_000
MAX_ALIASED_BYTES = 32 * MIB
"""What aliases may add to a document. A value counts as its text and `_VALUE_BYTES`."""

_VALUE_BYTES = 16
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep. Use `$ref` for the inner parts"
_TOO_MANY = f"it has more than {MAX_VALUES:,} values. Split it"

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_JSON = re.compile(r'\s*(\{\s*["}/]|/[/*])')
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]{1,999}(?:[eE][+-]?[0-9]{1,3})?)?")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
"""Text that went through a wrong encoding has these, and YAML allows them nowhere."""
_NO_BREAK = re.compile(r" *(?:-|(?:- +)?[^\s:]+:)?\xa0")
"""The start of a line that was pasted from a web page."""
_MERGE = object()


def parse(text: str, on_repeated_key: Callable[[str], None]) -> Any:
    """Of two members with one key, the last counts. Raises `Unimportable`."""
    if text.startswith("```"):
        raise Unimportable("it is in a Markdown fence. Remove the lines with ```")
    if _JSON.match(text):
        return _parse_json(text, on_repeated_key)
    try:
        return _Builder(on_repeated_key).build(_FORBIDDEN.sub("\ufffd", text))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml has a limit too, and it reads ahead.
            raise Unimportable(_TOO_DEEP) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # The parser stumbles a line later. Further up, a description may hold one by right.
        for number, written in enumerate(text.split("\n", line)[:line], 1):
            if number >= line - 1 and _NO_BREAK.match(written):
                raise _no_break_space(number) from None
        cause = " ".join(filter(None, [error.problem, error.context]))
        remedy = "Check the quotes, and indent with spaces"
        raise Unimportable(f"line {line} is not valid YAML: {cause}. {remedy}") from None


def _no_break_space(line: int) -> Unimportable:
    return Unimportable(
        f"line {line} has a no-break space where YAML needs a plain one. Type the spaces again"
    )


def _parse_json(text: str, on_repeated_key: Callable[[str], None]) -> Any:
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise Unimportable(_TOO_MANY)
    try:
        root = json.loads(
            text,
            strict=False,
            parse_float=_fraction,
            parse_constant=str,
            object_pairs_hook=lambda pairs: _members(pairs, on_repeated_key),
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        remedy = "Check the quotes and commas there. JSON has no comments"
        cause = error.msg.removesuffix(" at")
        raise Unimportable(f"{place} is not valid JSON: {cause}. {remedy}") from None
    except ValueError:
        raise Unimportable("a number has thousands of digits. Put it in quotes") from None
    except RecursionError:
        raise Unimportable(_TOO_DEEP) from None
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise Unimportable(_TOO_DEEP)
    return root


def _fraction(text: str) -> Decimal | str:
    return Decimal(text) if len(text.lower().partition("e")[2]) <= 4 else text


def _members(pairs: list[tuple[Any, Any]], on_repeated: Callable[[str], None]) -> dict[Any, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if key is not _MERGE and value is not members[key]:
                on_repeated(key)
    return members


@dataclass(slots=True)
class _Open:
    """A sequence or a mapping whose end has not come yet. A mapping's items alternate."""

    is_mapping: bool
    anchor: str | None
    began_at: int
    items: list[Any] = field(default_factory=list)
    height: int = 0


class _Builder:
    def __init__(self, on_repeated_key: Callable[[str], None]) -> None:
        self._on_repeated_key = on_repeated_key
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """Each one's value, and its size and height with aliases expanded."""
        self._aliased = 0

    def build(self, text: str) -> Any:
        top = _Open(False, None, 0)
        above: list[_Open] = []
        size = 0
        for count, event in enumerate(iter(_LOADER(text).get_event, None)):
            kind = type(event)
            if kind is yaml.ScalarEvent:
                is_key = top.is_mapping and not len(top.items) % 2
                top.items.append(value := _scalar(event, is_key))
                size += (own := len(event.value) + _VALUE_BYTES)
                if event.anchor:
                    self._anchors[event.anchor] = (value, own, 0)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                above.append(top)
                top = _Open(kind is yaml.MappingStartEvent, event.anchor, size)
                size += _VALUE_BYTES
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                done, top = top, above.pop()
                top.items.append(value := self._mapping(done) if done.is_mapping else done.items)
                top.height = max(top.height, done.height + 1)
                if done.anchor:
                    self._anchors[done.anchor] = (value, size - done.began_at, done.height + 1)
            elif kind is yaml.AliasEvent:
                value, own, height = self._alias(event)
                top.items.append(value)
                top.height = max(top.height, height)
                size += own
            if len(above) + top.height > MAX_DEPTH:
                raise Unimportable(_TOO_DEEP)
            if count > MAX_VALUES:
                raise Unimportable(_TOO_MANY)
        documents = [item for item in top.items if item is not None] or [None]
        if len(documents) > 1:
            raise Unimportable("it holds several YAML documents, divided by `---`. Keep one")
        return documents[0]

    def _alias(self, event: Any) -> tuple[Any, int, int]:
        if (found := self._anchors.get(event.anchor)) is None:
            line = event.start_mark.line + 1
            raise Unimportable(f"the alias on line {line} follows no complete anchor. Use `$ref`")
        self._aliased += found[1]
        if self._aliased > MAX_ALIASED_BYTES:
            limit = f"{MAX_ALIASED_BYTES // MIB} MiB"
            raise Unimportable(f"its aliases expand to more than {limit}. Use `$ref` instead")
        return found

    def _mapping(self, done: _Open) -> dict[str, Any]:
        keys = [key if type(key) is str else _odd_key(key) for key in done.items[::2]]
        pairs = list(zip(keys, done.items[1::2], strict=True))
        members = _members(pairs, self._on_repeated_key)
        if _MERGE in members:
            del members[_MERGE]
            for merged in (value for key, value in pairs if key is _MERGE):
                for other in merged if isinstance(merged, list) else [merged]:
                    for key, value in other.items() if isinstance(other, dict) else ():
                        members.setdefault(key, value)
        return members


def _odd_key(key: Any) -> Any:
    """An unquoted `{{placeholder}}` in an example is a mapping whose key is a mapping."""
    return key if key is _MERGE else "" if isinstance(key, dict | list) else str(key)


def _scalar(event: Any, is_key: bool) -> Any:
    text = event.value
    if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
        return text
    if is_key:
        if text.startswith("\xa0"):  # It looks indented, and would land in an outer mapping.
            raise _no_break_space(event.start_mark.line + 1)
        return _MERGE if text == "<<" else text
    if number := _NUMBER.fullmatch(text):
        return Decimal(text) if number[1] else int(text)
    return _WORDS.get(text, text)
