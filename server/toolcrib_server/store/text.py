"""Text that callers choose as a key of a row."""

import json
from collections.abc import Iterable

import sqlalchemy as sa

from toolcrib import InvalidRequestError
from toolcrib._protocol.limits import utf8_size

_MAX_SOUGHT_CHARS = 1000


def check_key(key: object, what: str, max_bytes: int) -> str:
    """PostgreSQL's text cannot hold NUL, and its indexes cannot hold long values."""
    if not isinstance(key, str) or not key or "\0" in key or utf8_size(key) > max_bytes:
        raise InvalidRequestError(f"{what} must be text of 1 to {max_bytes} bytes, without NUL.")
    return key


def storable(text: str) -> str:
    """Text that is only to be shown or compared, without the one character that no store takes."""
    return text.replace("\0", "\ufffd")


def any_contains(columns: Iterable[sa.ColumnElement[str]], text: str) -> sa.ColumnElement[bool]:
    """In any letter case, as it is or as JSON spells it. SQLite knows only ASCII letters' cases."""
    text = storable(text[:_MAX_SOUGHT_CHARS])
    spellings = {text, *(json.dumps(text, ensure_ascii=on)[1:-1] for on in (True, False))}
    return sa.or_(*(each.icontains(one, autoescape=True) for each in columns for one in spellings))
