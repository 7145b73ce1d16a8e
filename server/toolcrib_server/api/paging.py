"""Cutting a list into pages."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from google.protobuf.message import Message

from toolcrib import InvalidRequestError
from toolcrib._protocol.limits import MIB

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_DEFAULT_SIZE = 100
_MAX_SIZE = 1000
_MAX_BYTES = 3 * MIB
"""Most generated clients refuse a message of more than 4 MiB."""


class PageRequest(Protocol):
    page_size: int
    page_token: str


def page_size(request: PageRequest) -> int:
    return min(request.page_size or _DEFAULT_SIZE, _MAX_SIZE)


def page_start(request: PageRequest) -> int:
    token = request.page_token or "0"
    if not (token.isascii() and token.isdigit() and len(token) < 18):
        raise InvalidRequestError("page_token must be the previous page's next_page_token.")
    return int(token)


def page(items: Sequence[T], request: PageRequest, encode: Callable[[T], M]) -> tuple[list[M], str]:
    """One page of messages, and the token of the next."""
    start = page_start(request)
    messages = fitting(items[start : start + page_size(request)], request, encode)
    end = start + len(messages)
    return messages, str(end) if end < len(items) else ""


def fitting(items: Sequence[T], request: PageRequest, encode: Callable[[T], M]) -> list[M]:
    """As many of the first items as one page takes."""
    messages: list[M] = []
    size = 0
    for item in items[: page_size(request)]:
        message = encode(item)
        size += message.ByteSize()
        if messages and size > _MAX_BYTES:
            break
        messages.append(message)
    return messages
