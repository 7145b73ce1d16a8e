"""Taking a configuration's secrets out of text that its worker wrote."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape

MASK = "[redacted]"

_SHORT = 8
"""A shorter secret is masked only as a whole word, or "a" would take every message apart."""

_INNER_PASSWORD = re.compile(
    r"://[^/:@\s]*:(?P<url>\S+)@|password\s*=\s*(?:'(?P<quoted>[^']+)'|(?P<bare>[^\s&]+))"
)
_SECRET_NAME = re.compile(
    r"key|token|secret|pass|cred|auth|cookie|private|salt|signature|session"
    r"|(?<![a-z])(?:pwd?|pin|pat|dsn|code)(?![a-z])",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\s,.:/=_-]+")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,14}|[A-Z]{1,15}|[0-9]{1,5}|[A-Za-z]{1,3}[0-9]{1,2}")
"""As in `production`, `eu-west-1` or `/srv/v2`. A generated key has some other word."""


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: list[str] = []
        """The longest first, since one may hold another."""
        self.add(secrets)

    @classmethod
    def for_settings(cls, shape: Shape, settings_json: str) -> "Redactor":
        return cls(secrets_in(shape, json_text.loads(settings_json)))

    def add(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets for form in _forms_of(secret) if form.strip()}
        self._forms = sorted(forms.union(self._forms), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        if not any(map(text.__contains__, self._forms)):
            return text
        pieces = [text]
        for form in self._forms:
            if form in text:
                pieces = [part for piece in pieces for part in _split(piece, form)]
        return MASK.join(pieces)

    def json(self, text: str) -> str:
        """Redact the strings in a JSON text, which stays JSON."""
        if self(text) == text:
            return text
        try:
            return json_text.dumps(self._value(json_text.parse(text)))
        except json_text.JsonError:
            return json.dumps(MASK)

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return self(value) if isinstance(value, str) else value


def _split(text: str, form: str) -> list[str]:
    if len(form) >= _SHORT:
        return text.split(form)
    return re.split(rf"(?<!\w){re.escape(form)}(?!\w)", text)


def secrets_in(shape: Shape, value: Any, secret: bool = False) -> Iterator[str]:
    """The values that a schema marks `writeOnly`, and the passwords inside any URL."""
    secret = secret or bool(shape.get("writeOnly"))
    if isinstance(value, dict) and shape.get("x-variables"):
        yield from secret_variables({name: str(item) for name, item in value.items()})
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(shape.member(shape.spelling(key)), item, secret)
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(shape.items, item, secret)
    elif value is not None and not isinstance(value, bool):
        if secret:
            yield str(value)
        for found in _INNER_PASSWORD.finditer(str(value)[:4096]):
            password = found[found.lastgroup or 0]
            yield from (password, unquote(password))


def secret_variables(variables: Mapping[str, str]) -> Iterator[str]:
    """The values of variables or headers, but for plain words under a name that is no secret's."""
    for name, value in variables.items():
        plain = all(map(_PLAIN_WORD.fullmatch, _WORD.findall(value)))
        yield from secrets_in(Shape(), value, not plain or bool(_SECRET_NAME.search(name)))


def _forms_of(secret: str) -> Iterator[str]:
    """A secret as it appears in a message, a repr, a JSON text or a URL, and line by line."""
    yield from (secret, repr(secret)[1:-1], quote(secret, safe=""), quote_plus(secret))
    yield from (json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
    yield from (line for line in secret.splitlines() if len(line) >= _SHORT)
