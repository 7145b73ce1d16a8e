"""Cutting a list into pages. They are large, since some clients read only the first."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import orjson

from toolcrib import InvalidRequestError
from toolcrib._protocol.limits import MIB
from toolcrib_server.doors.mcp.exchange import Result

T = TypeVar("T")

_PAGE_SIZE = 1000
_PAGE_BYTES = 3 * MIB


def page(
    key: str, items: Sequence[T], params: dict[str, Any], encode: Callable[[T], dict[str, Any]]
) -> Result:
    cursor = params.get("cursor") or "0"
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 18):
        raise InvalidRequestError("The cursor must be the previous page's nextCursor.")
    start, size = int(cursor), 0
    taken: list[orjson.Fragment] = []
    for item in items[start : start + _PAGE_SIZE]:
        size += len(text := orjson.dumps(encode(item)))
        if taken and size > _PAGE_BYTES:
            break
        taken.append(orjson.Fragment(text))
    end = start + len(taken)
    return {key: taken, "nextCursor": str(end)} if end < len(items) else {key: taken}
