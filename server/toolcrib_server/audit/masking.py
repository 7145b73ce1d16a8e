"""Arguments and errors as the audit log keeps them: with their secrets masked.

The text is whatever a caller sent, so nothing here may take more than linear time.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from toolcrib._formats import json_text
from toolcrib._formats.schema import subschemas
from toolcrib._formats.shape import follow_ref
from toolcrib_server.identity.redaction import MASK, Redactor

MAX_ARGUMENT_CHARS = 4096
"""For a call that changed nothing."""
MAX_DETAIL_CHARS = 1000

_MAX_SECRETS = 100
_MAX_SECRET_CHARS = 8192
"""Of all of a call's secrets together. Past either limit, its error is not searched for them."""

_WORDS = (
    *("pass", "secret", "token", "key", "authorization", "credential", "cookie"),
    *("bearer", "identified", "://"),
)
"""A text with none of these has no secret that the patterns below could find."""

_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret|token(?!s)|(api|access|private).?key"
    r"|authorization|credential|cookie",
    re.IGNORECASE,
)
_NAME = r"(?:passw(?:or)?d|passphrase|secret|token|api.?key)"
_GAP = r"(?:\s++|/\*.{0,200}?\*/|--[^\n]{0,200}+\n)*+"
_CONTINUED = r"'[^\S\n]*+\n\s*+'"
"""SQL joins two literals that a line break divides."""
_LITERAL = "|".join(
    [
        r"''(?=[^'\s,;)])(?:[^']|'{4})*+'{0,2}",  # Inside another literal.
        rf"e'(?:[^'\\]|\\.|''|{_CONTINUED})*+'?",
        # Only some dialects take a backslash as an escape, so one that seems to end it does not.
        rf"(?:u&|n)?'(?:\\'(?=[^\s,;)])|[^']|''|{_CONTINUED})*+'?",
        r'"(?:[^"\\]|\\.|"")*+"?',
        r"(?P<tag>\$(?:[^\W\d]\w{0,62})?\$).*?(?:(?P=tag)|\Z)",
    ]
)
_BEFORE_LITERAL = "|".join(
    [
        rf"""{_NAME}["'`]?{_GAP}(?:=>?|:=?(?!:)){_GAP}""",
        # A quote that closes a literal, as in 'reset password', starts no secret.
        rf"""(?:passw(?:or)?d|secret)(?!["'](?:[\s,;):'"]|\Z)){_GAP}(?:(?:\(|to\b){_GAP})?""",
        rf"identified\s++(?:with\s++\S{{1,64}}\s++)?(?:by|as){_GAP}",
    ]
)
_IN_TEXT = re.compile(
    # Each form is two groups: what announces a secret, and the secret.
    r"(://[^/:@\s]*+:)([^\s/]+)(?=@)"
    rf"|({_BEFORE_LITERAL})({_LITERAL})"
    r"|(password\s*+=\s*+)(?!\$\d)([^\s&]+)"
    r"|([?&][\w-]{0,30}(?:token|secret|key)=)([^\s&\"]+)"
    r"|(bearer\s++)([\w.~+/=-]{16,})"
    rf"|({_NAME}>)((?:<!\[CDATA\[)?[^<]{{1,4096}}+)(?=</)",
    re.IGNORECASE | re.DOTALL,
)
_QUOTES = re.compile(r"""^(?:e|n|u&)?['"]+|['"]{1,2}$|\$\w{0,63}\$""", re.IGNORECASE)
_WRAPPERS = ("allOf", "anyOf", "oneOf", "items", "prefixItems", "additionalProperties")


class Masked(NamedTuple):
    text: str
    secrets: tuple[str, ...] | None = ()
    """What was taken out, which an error may quote. None if it is too much to look for."""


def mask(text: str, schema_json: str | None = "") -> Masked:
    """Mask a valid JSON text. One without a secret is kept as it was sent.

    If the schema is not known (None), any member might be a secret, and only the names stay.
    """
    if schema_json is None:
        return Masked(json_text.dumps(dict.fromkeys(json_text.loads(text), MASK)))
    named = _secret_properties(schema_json)
    if not (named or "\\u" in text or _has_words(text)):
        return Masked(text)
    taken: list[str] = []
    value = json_text.loads(text)
    masked = _mask_value(value, named, taken)
    too_many = len(taken) > _MAX_SECRETS or sum(map(len, taken)) > _MAX_SECRET_CHARS
    return Masked(
        text if masked == value else json_text.dumps(masked), None if too_many else tuple(taken)
    )


def withheld(text: str, reason: str) -> Masked:
    """For text that was not parsed, in which nothing says what is secret."""
    return Masked(f"[{len(text):,} characters, not stored: {reason}]")


def mask_detail(detail: str, secrets: tuple[str, ...] | None = ()) -> str:
    """An error or a note, masked and cut."""
    if secrets is None:
        return MASK
    # So much is read that a secret which the cut would halve is still found whole.
    detail = Redactor(secrets)(detail[: MAX_DETAIL_CHARS + 2 * _MAX_SECRET_CHARS])
    return cut(_mask_text(detail, []), MAX_DETAIL_CHARS)


def cut(text: str, limit: int) -> str:
    return text[:limit] + " [cut]" if len(text) > limit else text


def _has_words(text: str) -> bool:
    return any(map(text.lower().__contains__, _WORDS))


def _mask_value(value: Any, named: frozenset[str], taken: list[str]) -> Any:
    if isinstance(value, str):
        return _mask_text(value, taken)
    if isinstance(value, list):
        return [_mask_value(item, named, taken) for item in value]
    if not isinstance(value, dict):
        return value
    masked: dict[str, Any] = {}
    for name, item in value.items():
        shown = _mask_text(name, taken)
        while shown in masked:  # Two names that differ only in their secrets.
            shown = f"{shown} {len(masked)}"
        if name in named or _SECRET_NAME.search(name):
            taken += _texts_in(item)
            masked[shown] = MASK
        else:
            masked[shown] = _mask_value(item, named, taken)
    return masked


def _mask_text(text: str, taken: list[str]) -> str:
    """Mask the secrets that the words around them give away, as in a URL or in SQL."""

    def hide(found: re.Match[str]) -> str:
        secret = found.lastindex or 0
        taken.append(_QUOTES.sub("", found[secret][:_MAX_SECRET_CHARS]))
        return found[secret - 1] + MASK

    return _IN_TEXT.sub(hide, text) if _has_words(text) else text


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


@lru_cache(maxsize=4096)
def _secret_properties(schema_json: str) -> frozenset[str]:
    if "writeOnly" not in schema_json:
        return frozenset()
    root = json_text.loads(schema_json)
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
                if (target := follow_ref(root, reference)) is None:
                    return True  # An anchor or an `$id` may lead to a secret.
                pending.append(target)
    return False
