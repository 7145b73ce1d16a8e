"""A caller's values as a request's fields."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from toolcrib._formats import json_text
from toolcrib._protocol.errors import InvalidRequestError

Arguments = Mapping[str, Any] | str | None
"""A mapping, or the text of a JSON object, which is sent unchanged."""

MAX_MILLISECONDS = 2**32 - 1


def milliseconds(seconds: float | None, name: str) -> int:
    """A duration for the wire, where zero means the gateway's default."""
    if seconds is None:
        return 0
    if not seconds > 0:
        raise InvalidRequestError(f"The {name} must be more than zero seconds, not {seconds}.")
    return math.ceil(min(seconds * 1000, MAX_MILLISECONDS))


def to_json(value: Arguments) -> str:
    """Arguments or settings as text. Raises `JsonError`."""
    if isinstance(value, str):
        return value if value.isascii() else json_text.check_unicode(value)
    return "" if value is None else json_text.dumps(value)


def unusable(error: json_text.JsonError) -> str:
    return f"The settings are not usable JSON: {error}."


def settings_json(settings: Arguments) -> str:
    """Like `to_json`, but raises `InvalidRequestError`."""
    try:
        return to_json(settings)
    except json_text.JsonError as error:
        raise InvalidRequestError(unusable(error)) from None


def listed(words: Iterable[str] | None) -> list[str]:
    return [words] if isinstance(words, str) else list(words or ())
