"""Arguments as the audit log keeps them: secrets masked, and cut to a size."""

import json
import re
from functools import lru_cache

from toolcrib import _json
from toolcrib._schema import subschemas
from toolcrib_server.access.redaction import MASK

MAX_CHARS = 4096
READ_CHARS = 2 * MAX_CHARS
"""How much of a text is looked at, so that a secret that the cut would halve is still found."""

_WORDS = ("pass", "secret", "token", "key", "authorization", "credential", "cookie", "://")
_SECRET_KEY = re.compile(
    r"passw(or)?d|passphrase|secret|token(?!s)|(api|access|private).?key|authorization|credential|cookie",
    re.IGNORECASE,
)
_KEY = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:\s*)?')
_IN_TEXT = re.compile(
    r"""(://[^/:@\s"]*+:)([^\s"/]+)(?=@)"""
    r"""|(password(?:\s*=\s*|\s+(?=')))('(?:[^'"\\]|''|\\.)*+'?|[^\s&"\\]+)""",
    re.IGNORECASE,
)
_DECODER = json.JSONDecoder()


@lru_cache(maxsize=4096)
def _secret_properties(schema_json: str) -> frozenset[str]:
    if "writeOnly" not in schema_json:
        return frozenset()
    return frozenset(
        name
        for node in subschemas(_json.loads(schema_json))
        for name, member in node.get("properties", {}).items()
        if any(
            inner.get("writeOnly") for inner in subschemas(member) if inner.get("type") != "object"
        )
        and not (
            isinstance(member, dict) and "properties" in member and not member.get("writeOnly")
        )
    )


def mask(text: str, schema_json: str = "") -> tuple[str, list[str]]:
    """The masked text, and the strings that were taken out. It need not be whole or valid JSON."""
    named = _secret_properties(schema_json)
    lower = text.lower()
    if not named and not any(word in lower for word in _WORDS):
        return text, []
    pieces, taken, at, copied = [], [], 0, 0
    while string := _KEY.search(text, at):
        at = string.end()
        if string[2] and (string[1] in named or _SECRET_KEY.search(string[1])):
            pieces += [text[copied:at], f'"{MASK}"']
            try:
                value, at = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError):
                value, at = None, len(text)  # Where it ends cannot be told.
            if isinstance(value, str):
                taken.append(value)
            copied = at

    def hide(found: re.Match[str]) -> str:
        taken.append((found[2] or found[4]).strip("'"))
        return (found[1] or found[3]) + MASK

    return _IN_TEXT.sub(hide, "".join([*pieces, text[copied:]])), taken


def cut(text: str, limit: int, *, was_cut: bool = False) -> str:
    return text[:limit] + " [cut]" if was_cut or len(text) > limit else text
