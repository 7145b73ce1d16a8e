"""Reading bodies, JSON and base64 as servers and models write them."""

import base64
import re
from collections.abc import AsyncIterable
from typing import Any

from toolcrib_worker import from_json

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(
    r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.ASCII | re.IGNORECASE
)


async def read_up_to(chunks: AsyncIterable[bytes], limit: int) -> bytearray:
    """All of it, or a start that is longer than the limit."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            break
    return body


def with_whole_characters(json_text: str) -> str:
    """JavaScript writes half of a pair when it cuts a string short, and UTF-8 cannot hold that."""
    if not _SURROGATE.search(json_text):
        return json_text
    return _ESCAPES.sub(lambda found: "\ufffd" if found[1] else found[0], json_text)


def read_json(text: str) -> Any:
    """None if it is not JSON."""
    try:
        return from_json(with_whole_characters(text))
    except ValueError:
        return None


def read_base64(text: str) -> bytes:
    """In lines, in either alphabet, with padding or without. Raises `ValueError`."""
    digits = "".join(text.split()).rstrip("=")
    return base64.b64decode(digits + "=" * (-len(digits) % 4), altchars="-_", validate=True)
