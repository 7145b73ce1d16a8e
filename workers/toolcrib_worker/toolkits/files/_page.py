"""One page of a listing or a search: what fits, when to stop, and where the next one starts."""

import os
import time
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from toolcrib_worker import Context, ToolError
from toolcrib_worker.toolkits.files._errors import invalid
from toolcrib_worker.toolkits.files._root import Place

_MAX_SECONDS = 10.0
_MAX_SKIPPED = 20


def stop_if_abandoned(ctx: Context[Any, Any]) -> None:
    """A thread cannot be interrupted, so every long loop asks."""
    if ctx.cancelled:
        raise ToolError("The caller stopped waiting.", code="TIMEOUT")


class PageFullError(Exception):
    """Ends the work on a page. `Page.next_cursor` is set."""


class Page:
    """A cursor is a position and not a count, so files that come and go do not shift it."""

    def __init__(self, ctx: Context[Any, Any], limit: int, cursor: str | None) -> None:
        self._ctx = ctx
        self._limit = limit
        self._room: int = ctx.config.max_chars
        self._deadline = time.monotonic() + min(_MAX_SECONDS, ctx.time_remaining / 2)
        self._skipped: list[dict[str, str]] = []
        self._skipped_count = 0
        self._begun = False
        self.items: list[dict[str, Any]] = []
        self.next_cursor: str | None = None
        self.first_parts, self.first_line = _position(cursor) if cursor else ((), 1)

    def reach(self, place: Place, line: int = 1) -> None:
        """Stop here if time is up, but never at the start: every page must get further."""
        stop_if_abandoned(self._ctx)
        if (place.parts, line) > (self.first_parts, self.first_line):
            if self._begun and time.monotonic() >= self._deadline:
                raise self._end_at(place, line)
            self._begun = True

    def add(self, item: dict[str, Any], size: int, place: Place, line: int = 1) -> None:
        if len(self.items) == self._limit or (self.items and size > self._room):
            raise self._end_at(place, line)
        self.items.append(item)
        self._room -= size

    def skip(self, place: Place, reason: str | None) -> None:
        self._skipped_count += 1
        if len(self._skipped) < _MAX_SKIPPED:
            self._skipped.append({"path": place.path, "reason": reason or "Cannot be read"})

    def result(self, key: str) -> dict[str, Any]:
        data: dict[str, Any] = {key: self.items, "next_cursor": self.next_cursor}
        if self._skipped:
            data |= {"skipped": self._skipped, "skipped_count": self._skipped_count}
        return data

    def _end_at(self, place: Place, line: int) -> PageFullError:
        self.next_cursor = f"{line}:{quote(os.fsencode('/'.join(place.parts)))}"
        return PageFullError()


def _position(cursor: str) -> tuple[tuple[str, ...], int]:
    line, _, path = cursor.partition(":")
    if not (path and line.isdecimal() and len(line) < 19):
        raise invalid("That is not a cursor. Pass next_cursor as it came, or leave it out.")
    return tuple(os.fsdecode(unquote_to_bytes(path)).split("/")), int(line)
