"""Text that callers choose as a key of a row."""

from collections.abc import Iterable

import sqlalchemy as sa

from toolcrib import InvalidRequestError
from toolcrib._protocol.limits import utf8_size

_MAX_SOUGHT_CHARS = 6000


def check_key(key: object, what: str, max_bytes: int) -> str:
    """PostgreSQL's text cannot hold NUL, and its indexes cannot hold long values."""
    if not isinstance(key, str) or not key or "\0" in key or utf8_size(key) > max_bytes:
        raise InvalidRequestError(f"{what} must be text of 1 to {max_bytes} bytes, without NUL.")
    return key


def storable(text: str) -> str:
    """Text that is only to be shown or compared, without the one character that no store takes."""
    return text.replace("\0", "\ufffd")


def any_contains(columns: Iterable[sa.ColumnElement[str]], *texts: str) -> sa.ColumnElement[bool]:
    """In any letter case. SQLite knows the cases of ASCII letters alone."""
    sought = [storable(text[:_MAX_SOUGHT_CHARS]) for text in texts]
    return sa.or_(*(each.icontains(text, autoescape=True) for each in columns for text in sought))
