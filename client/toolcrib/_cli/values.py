"""Reading arguments, settings and times from the command line, files and standard input.

Any of it may be a secret, so an error names a key or a position and never repeats a value.
"""

import codecs
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from toolcrib._cli.exits import UsageError
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape, type_name
from toolcrib._formats.suggest import quote
from toolcrib._formats.text import detect_encoding
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, describe_size

_MAX_FILE_BYTES = 2 * MAX_PAYLOAD_BYTES + len(codecs.BOM_UTF16)
"""The largest payload, saved as UTF-16."""

_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) *([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def decode(raw: bytes) -> str:
    """Unicode text. A guessed code page is refused, since a tool may store what it is sent."""
    if not (found := detect_encoding(raw)) or not found.name.startswith("utf"):
        raise UnicodeError
    return found.decode(raw)


def read_text(source: str, what: str) -> str:
    """The text of a file, or of standard input for `-`. `what` names it in an error."""
    try:
        if source == "-":
            raw = sys.stdin.buffer.read(_MAX_FILE_BYTES + 1)
        else:
            with Path(source).expanduser().open("rb") as file:
                raw = file.read(_MAX_FILE_BYTES + 1)
        if len(raw) > _MAX_FILE_BYTES:
            limit = describe_size(MAX_PAYLOAD_BYTES)
            raise UsageError(f"Cannot send {what}: it is past the limit of {limit}.")
        return decode(raw)
    except UnicodeError:
        message = f"Cannot read {what}: it is not UTF-8 or UTF-16 text. Save it as UTF-8."
        raise UsageError(message) from None
    except (OSError, RuntimeError) as error:  # The second is for a ~name that is nobody's.
        cause = getattr(error, "strerror", None) or "No such home directory"
        raise UsageError(f"Cannot read {what}: {cause}.") from None


def read_json(source: str) -> str:
    """The text of the JSON object in a file, or on standard input for `-`."""
    what = "standard input" if source == "-" else quote(source)
    text = read_text(source, what)
    if not text.strip():
        # A failed export must not run a tool with its defaults.
        raise UsageError(f"Cannot read {what} as JSON: it is empty. For no values, write {{}}.")
    return checked_json(text, what)


def checked_json(text: str, what: str) -> str:
    try:
        json_text.parse_object(text)
    except json_text.JsonError as error:
        raise UsageError(f"Cannot read {what} as JSON: {error}.") from None
    return text


def typed(text: str, shape: Shape) -> Any:
    """What somebody means by `text` where the schema has this shape.

    Text stays text wherever a string is allowed. So does text that fits no allowed type, which
    leaves the gateway to name the fault.
    """
    if "string" in shape.types:
        return text
    try:
        value = json_text.parse(text)
    except json_text.JsonError:
        value = text
    kinds = {"integer", "number"} if type_name(value) == "integer" else {type_name(value)}
    if not shape.types or kinds & shape.types:
        return value
    return shape.coerce(text.strip())


def split_pairs(words: Sequence[str]) -> list[tuple[str, str]]:
    pairs = [word.partition("=") for word in words]
    for position, (key, equals, _) in enumerate(pairs, 1):
        if not (key and equals):
            raise UsageError(
                f"Value {position} is not written as key=value. If a value has spaces, quote it."
            )
    if sum(value == "@-" for _, _, value in pairs) > 1 and not sys.stdin.isatty():
        raise UsageError("Only one value can come from standard input. Put the others in files.")
    return [(key, value) for key, _, value in pairs]


def read_pairs(
    pairs: Sequence[tuple[str, str]], shape: Shape, *, trim_files: bool = False
) -> dict[str, Any]:
    """The object that `key=value` pairs describe. `a.b=1` sets a member of the object `a`.

    A key that is repeated makes a list, where the schema takes one.
    `trim_files` drops the line break that ends a file, as a saved password has.
    """
    result: dict[str, Any] = {}
    for key, text in pairs:
        holder, inner, rest = result, shape, key
        while inner.spelling(rest) not in inner.properties and "." in rest:
            head, _, tail = rest.partition(".")
            if (head := inner.spelling(head)) not in inner.properties:
                break
            holder, inner, rest = holder.setdefault(head, {}), inner.member(head), tail
            if not isinstance(holder, dict):
                raise UsageError(f"{quote(head)} is given both whole and in parts. Keep one.")
        name = inner.spelling(rest)
        member = inner.member(name)
        if name in holder and member.types - {"null"} != {"array"}:
            raise UsageError(f"{quote(key)} is given twice. Keep one.")
        value = typed(_expand(key, text, trim_files), member)
        if name in holder:
            value = [*_items(holder[name], member), *_items(value, member)]
        holder[name] = value
    return result


def _items(value: Any, shape: Shape) -> list[Any]:
    if isinstance(value, list):
        return value
    return [typed(value, shape.items) if isinstance(value, str) else value]


def _expand(key: str, text: str, trim: bool) -> str:
    if text.startswith("@@") or not text.startswith("@"):
        return text.removeprefix("@")
    if text == "@-" and sys.stdin.isatty():
        return str(typer.prompt(key, hide_input=True, err=True))
    try:
        content = read_text(text[1:], f"the file given for {quote(key)}")
    except UsageError as error:
        raise UsageError(f"{error} For a value that starts with @, write @@.") from None
    return content.removesuffix("\n").removesuffix("\r") if trim else content


def seconds_in(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    found = _DURATION.fullmatch(text.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"{flag} must be a number and a unit of s, m, h, d or w, such as 30d.")
    return float(found[1]) * _SECONDS[found[2]]


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
