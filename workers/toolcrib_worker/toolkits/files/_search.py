"""Finding lines. RE2 takes time in proportion to the text, whatever the pattern."""

import re
import stat
import unicodedata
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from toolcrib_worker.toolkits.files._errors import invalid
from toolcrib_worker.toolkits.files._glob import Glob
from toolcrib_worker.toolkits.files._listing import walk
from toolcrib_worker.toolkits.files._page import Page, PageFullError
from toolcrib_worker.toolkits.files._reading import Ctx
from toolcrib_worker.toolkits.files._root import Place
from toolcrib_worker.toolkits.files._text import encoding_of, text_blocks

_MAX_SHOWN_CHARS = 400
_MAX_LINE_CHARS = 1_000_000

# One match cannot be interrupted, and at worst costs the pattern's size times the text's.
_MAX_PROGRAM = 5000
_MAX_WORK = 200_000_000

_ANCHORS_TO_TEXT = re.compile(r"\\[Az]|\(\?\w*-")

# Normalising takes quadratic time over a run of accents, so a line is done in stretches.
_STRETCH = re.compile(r".{1,500}[\u0300-\u036f\u1160-\u11ff\u3099\u309a]{0,30}", re.DOTALL)


class Pattern:
    def __init__(self, text: str, *, regex: bool, ignore_case: bool) -> None:
        import re2  # A native library, which the gateway's start can do without.

        if "\n" in text or "\r" in text:
            raise invalid("A pattern matches within one line. Search for one of its lines.")
        options = re2.Options()
        options.case_sensitive = not ignore_case
        options.never_nl = options.never_capture = True
        options.log_errors = False
        options.max_mem = 2 * 1024 * 1024
        self.is_ascii = text.isascii()
        source = _composed(text).encode() if regex else re2.escape(_composed(text).encode())
        try:
            self._compiled = re2.compile(b"(?m)" + source, options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace").replace("(?m)", "", 1)
            raise invalid(
                f"The pattern is not valid: {cause}. RE2 has no look-around or back-references. "
                "For plain text, leave regex off."
            ) from None
        if self._compiled.programsize > _MAX_PROGRAM:
            raise invalid("The pattern is too complex. Use smaller repeat counts.")
        self._needs_single_lines = regex and bool(_ANCHORS_TO_TEXT.search(text))
        self.longest_line: int = min(_MAX_LINE_CHARS, _MAX_WORK // self._compiled.programsize)

    def may_be_in(self, lines: list[str]) -> bool:
        """One call for many lines, since most hold no match."""
        text = "\n".join(map(_composed, lines))
        return self._needs_single_lines or self._compiled.search(text.encode()) is not None

    def find(self, line: str) -> int | None:
        """Where the first match starts, however the line and the pattern spell their accents."""
        composed = _composed(line)
        data = composed.encode()
        if not (found := self._compiled.search(data)):
            return None
        column = len(data[: found.start()].decode(errors="ignore"))
        return column if composed == line else _column_in(line, column)


def _composed(text: str) -> str:
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFC", part) for part in _STRETCH.findall(text))


def _column_in(line: str, column: int) -> int:
    """The place in a line of what is at `column` once the line is composed."""
    for stretch in _STRETCH.finditer(line):
        if column < (length := len(_composed(stretch[0]))):
            break
        column -= length
    else:
        return len(line)
    part = stretch[0]
    lengths = range(1, len(part) + 1)
    return stretch.start() + bisect_right(lengths, column, key=lambda n: len(_composed(part[:n])))


class Search:
    def __init__(self, ctx: Ctx, pattern: Pattern, page: Page, context: int, names_only: bool):
        self._ctx = ctx
        self._pattern = pattern
        self._page = page
        self._context = context
        self._names_only = names_only

    def run(self, top: Place, glob: Glob) -> dict[str, Any]:
        found = walk(top, glob, self._ctx.config.skip_folders, self._page)
        with suppress(PageFullError), closing(found):
            for place, status in found:
                if place is top:
                    self._in_file(place)
                elif stat.S_ISREG(status.st_mode):
                    try:
                        self._in_file(place)
                    except OSError as error:
                        self._page.skip(place, error.strerror)
                elif stat.S_ISLNK(status.st_mode):
                    self._page.skip(place, "A link, followed only when path names it")
        return self._page.result("matches")

    def _in_file(self, place: Place) -> None:
        with place.open_file() as file:
            if (encoding := encoding_of(self._ctx, file, None)) is None:
                self._page.skip(place, "Not text")
                return
            if encoding.guessed and not self._pattern.is_ascii:
                self._page.skip(place, f"Searched only as {encoding.name}, which is a guess")
            blocks = text_blocks(self._ctx, file, encoding, only_lf=True)
            for match in self._matches(place, self._whole_lines(place, blocks)):
                if self._names_only:
                    self._page.add({"path": place.path}, len(place.path), place)
                    return
                texts = [place.path, match["text"], *match.get("before", ())]
                size = sum(map(len, texts + match.get("after", [])))
                self._page.add(match, size, place, match["line"])

    def _matches(self, place: Place, batches: Iterator[list[str]]) -> Iterator[dict[str, Any]]:
        first = self._page.first_line if place.parts == self._page.first_parts else 1
        before = deque[str](maxlen=self._context)
        waiting = deque[dict[str, Any]]()  # Matches whose following lines are still to come.
        number = 1
        for lines in batches:
            # The page must not end past a match that it has yet to be given.
            self._page.reach(place, waiting[0]["line"] if waiting else number)
            if waiting or (number + len(lines) > first and self._pattern.may_be_in(lines)):
                for at, line in enumerate(lines, number):
                    for match in waiting:
                        match["after"].append(_excerpt(line))
                    if at >= first and (column := self._pattern.find(line)) is not None:
                        match = {"path": place.path, "line": at, "column": column + 1}
                        match["text"] = _excerpt(line, column)
                        if self._context:
                            match |= {"before": [_excerpt(old) for old in before], "after": []}
                        waiting.append(match)
                    if waiting and waiting[0]["line"] + self._context == at:
                        yield waiting.popleft()
                    before.append(line)
            else:
                before.extend(lines)
            number += len(lines)
        yield from waiting

    def _whole_lines(self, place: Place, blocks: Iterator[str]) -> Iterator[list[str]]:
        longest = self._pattern.longest_line
        unfinished, told = "", False
        for block in blocks:
            lines = block.split("\n")
            lines[0] = unfinished + lines[0]
            if len(lines[0]) > longest:
                lines[0] = lines[0][:longest]
                if not told:
                    self._page.skip(place, f"Lines searched only up to column {longest:,}")
                    told = True
            unfinished = lines.pop()
            if lines:
                yield lines
        if unfinished:
            yield [unfinished]


def _excerpt(line: str, column: int = 0) -> str:
    if len(line) <= _MAX_SHOWN_CHARS:
        return line
    start = max(0, column - _MAX_SHOWN_CHARS // 4)
    end = start + _MAX_SHOWN_CHARS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
