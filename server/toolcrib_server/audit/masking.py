"""Arguments as the audit log keeps them: secrets masked, and cut to a size.

The text is whatever a caller sent, so nothing here may raise, or take more than linear time.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from toolcrib import _json
from toolcrib._schema import subschemas
from toolcrib_server.access.redaction import MASK

MAX_CHARS = 4096
READ_CHARS = 2 * MAX_CHARS
"""How much of a text is looked at, so that a secret that the cut would halve is still found."""

_WORDS = re.compile(r"pass|secret|token|key|authorization|credential|cookie|bearer|://|\\u")
_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret|token(?!s)|(api|access|private).?key"
    r"|authorization|credential|cookie",
    re.IGNORECASE,
)
_STRING = re.compile(r'("(?:[^"\\]|\\.)*+"?)(\s*+:\s*+)?', re.DOTALL)
_IN_TEXT = re.compile(
    # Each form is two groups: what announces a secret, and the secret.
    r"""(://[^/:@\s"]*+:)([^\s"/]+)(?=@)"""
    r"""|(password(?:\s*+=\s*+|\s++(?=')))('(?:[^'"\\]|''|\\.)*+'?|[^\s&"\\]+)"""
    r"""|([?&][\w-]{0,30}(?:token|secret|key)=)([^\s&"\\]+)"""
    r"""|(bearer\s++)([\w.~+/=-]{16,})"""
    r"""|((?:password|secret|token|api.?key)\\"\s*+:\s*+\\")([^"\\]+)""",
    re.IGNORECASE,
)
_LAST_WORD = re.compile(r'[^\s"]{0,1024}')
_WRAPPERS = ("allOf", "anyOf", "oneOf", "items", "prefixItems", "additionalProperties")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


@lru_cache(maxsize=4096)
def _secret_properties(schema_json: str) -> frozenset[str]:
    if "writeOnly" not in schema_json:
        return frozenset()
    root = _json.loads(schema_json)
    return frozenset(
        name
        for node in subschemas(root)
        if isinstance(node.get("properties"), dict)
        for name, member in node["properties"].items()
        if _is_write_only(member, root)
    )


def _is_write_only(member: Any, root: Any) -> bool:
    """Whether the value is, or what it lists. Its own properties are judged by their names."""
    pending, followed = [member], set()
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            if node.get("writeOnly"):
                return True
            pending += [node[keyword] for keyword in _WRAPPERS if keyword in node]
            if isinstance(reference := node.get("$ref"), str) and reference not in followed:
                followed.add(reference)
                target = root
                for step in reference.split("/")[1:]:
                    target = target.get(step) if isinstance(target, dict) else None
                pending.append(target)
    return False


def _read(text: str, at: int) -> tuple[Any, int]:
    """The value that starts here, and its end. If that cannot be told, it is the rest."""
    try:
        return _DECODER.raw_decode(text, at)
    except (ValueError, RecursionError):
        return text[at:].strip('"'), len(text)


def _texts_in(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, str):
            yield item.encode(errors="replace").decode()


def mask(text: str, schema_json: str | None = "") -> tuple[str, list[str]]:
    """The masked text, and the strings that were taken out. It need not be whole or valid JSON.

    If the schema is not known (None), any member might be a secret, and only the names stay.
    """
    named = _secret_properties(schema_json or "")
    if schema_json is not None and not named and not _WORDS.search(text.lower()):
        return text, []

    def is_secret(name: str) -> bool:
        return schema_json is None or name in named or bool(_SECRET_NAME.search(name))

    pieces, taken, at, copied = [], list[str](), 0, 0
    while string := _STRING.search(text, at):
        at = string.end()
        if string[2] and is_secret(_read(string[1], 0)[0]):
            pieces += [text[copied:at], f'"{MASK}"']
            value, at = _read(text, at)
            taken += _texts_in(value)
            copied = at
    masked, more = mask_prose("".join([*pieces, text[copied:]]))
    return masked, taken + more


def mask_prose(text: str) -> tuple[str, list[str]]:
    """The same for secrets that the words around them give away, as in a URL or in SQL."""
    taken: list[str] = []

    def hide(found: re.Match[str]) -> str:
        secret = found.lastindex or 0
        taken.extend(_texts_in(found[secret].strip("'")))
        return found[secret - 1] + MASK

    return _IN_TEXT.sub(hide, text), taken


def cut(text: str, limit: int, *, was_cut: bool = False) -> str:
    """Of a text that `was_cut` before masking, the last word goes: it may be half of a secret."""
    if was_cut and (word := _LAST_WORD.match(text[::-1])):
        text = text[: len(text) - word.end()]
    return text[:limit] + " [cut]" if was_cut or len(text) > limit else text
