"""Text that callers choose as a key of a row."""

from toolcrib import InvalidRequestError
from toolcrib._protocol.limits import utf8_size


def check_key(key: object, what: str, max_bytes: int) -> str:
    """PostgreSQL's text cannot hold NUL, and its indexes cannot hold long values."""
    if not isinstance(key, str) or not key or "\0" in key or utf8_size(key) > max_bytes:
        raise InvalidRequestError(f"{what} must be text of 1 to {max_bytes} bytes, without NUL.")
    return key


def storable(text: str) -> str:
    """Text that is only to be shown or compared, without the one character that no store takes."""
    return text.replace("\0", "\ufffd")
