"""Cutting a list into pages."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from google.protobuf.message import Message

from toolcrib import InvalidRequestError
from toolcrib._protocol.limits import MIB

T = TypeVar("T")
M = TypeVar("M", bound=Message)
E = TypeVar("E")

_DEFAULT_SIZE = 100
MAX_PAGE_SIZE = 1000
_MAX_BYTES = 3 * MIB
"""Most generated clients refuse a message of more than 4 MiB."""


class PageRequest(Protocol):
    page_size: int
    page_token: str


def page_size(request: PageRequest) -> int:
    return min(request.page_size or _DEFAULT_SIZE, MAX_PAGE_SIZE)


def page_start(token: str) -> int:
    token = token or "0"
    if not (token.isascii() and token.isdigit() and len(token) < 18):
        raise InvalidRequestError("page_token or cursor must be a next_page_token or nextCursor.")
    return int(token)


def page(items: Sequence[T], request: PageRequest, encode: Callable[[T], M]) -> tuple[list[M], str]:
    """One page of messages, and the token of the next."""
    return cut_page(items, request.page_token, page_size(request), encode, _byte_size)


def first_page(items: Sequence[T], request: PageRequest, encode: Callable[[T], M]) -> list[M]:
    """For items that the store has already paged: as many of them as one message takes."""
    return cut_page(items, "", page_size(request), encode, _byte_size)[0]


def cut_page(
    items: Sequence[T], token: str, size: int, encode: Callable[[T], E], measure: Callable[[E], int]
) -> tuple[list[E], str]:
    start, total = page_start(token), 0
    taken: list[E] = []
    for item in items[start : start + size]:
        total += measure(encoded := encode(item))
        if taken and total > _MAX_BYTES:
            break
        taken.append(encoded)
    end = start + len(taken)
    return taken, str(end) if end < len(items) else ""


def _byte_size(message: Message) -> int:
    return message.ByteSize()
