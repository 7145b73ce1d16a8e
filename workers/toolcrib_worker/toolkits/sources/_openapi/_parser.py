"""An OpenAPI document's JSON or YAML as plain values. A fraction is a `Decimal`."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from toolcrib_worker._formats import YamlError, YamlReader
from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._settings import MIB

MAX_DEPTH = 200
MAX_VALUES = 5_000_000

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep. Use `$ref` for the inner parts"
_TOO_MANY = f"it has more than {MAX_VALUES:,} values. Split it"

_JSON = re.compile(r'\s*(\{\s*["}/]|/[/*])')
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]{1,999}(?:[eE][+-]?[0-9]{1,3})?)?")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
"""Text that went through a wrong encoding has these, and YAML allows them nowhere."""


def parse(text: str, on_repeated_key: Callable[[str], None]) -> Any:
    """Of two members with one key, the last counts. Raises `Unimportable`."""
    if text.startswith("```"):
        raise Unimportable("it is in a Markdown fence. Remove the lines with ```")
    if _JSON.match(text):
        return _parse_json(text, on_repeated_key)
    try:
        return _OpenapiYaml(on_repeated_key).read(_FORBIDDEN.sub("\ufffd", text))
    except YamlError as error:
        raise Unimportable(str(error)) from None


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
            if value is not members[key]:
                on_repeated(key)
    return members


class _OpenapiYaml(YamlReader):
    max_depth = MAX_DEPTH
    max_values = MAX_VALUES
    max_aliased_bytes = 32 * MIB
    size_remedy = "Use `$ref` instead"

    def __init__(self, on_repeated_key: Callable[[str], None]) -> None:
        super().__init__()
        self._on_repeated_key = on_repeated_key

    def scalar(self, event: Any) -> Any:
        text = event.value
        if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
            return text
        if number := _NUMBER.fullmatch(text):
            return Decimal(text) if number[1] else int(text)
        return self.WORDS.get(text, text)

    def repeated_key(self, key: str, event: Any) -> None:
        self._on_repeated_key(key)

    def odd_key(self, key: Any, event: Any) -> str:
        """An unquoted `{{placeholder}}` in an example is a mapping whose key is a mapping."""
        return "" if isinstance(key, dict | list) else str(key)

    def odd_merge(self, event: Any) -> None:
        """Ignore it, so that the rest of the document imports."""
