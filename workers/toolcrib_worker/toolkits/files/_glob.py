"""Globs, matched a name at a time, so that a walk can leave out folders that cannot match."""

import fnmatch
import glob
import re
import unicodedata
from collections.abc import Iterable
from functools import reduce

from toolcrib_worker.toolkits.files._errors import invalid

_MAX_ALTERNATIVES = 64
_BRACES = re.compile(r"\{([^{}]*)\}")
_ESCAPE = re.compile(r"\\([][*?{},\\ ()!])")
_UNSUPPORTED = re.compile(r"^!|^~/|\.[?*+]\(|[!?*+@]\(.*\||[!@]\(|\[:[a-z]+:\]|\{\w+\.\.\w+\}")
"""Negation, and what only some shells know. Read as plain text, they would match nothing."""
_ESCAPED = 0xF0000
"""While braces are expanded, an escaped character waits this far up, in a private plane."""
_OPEN, _SHUT = (chr(_ESCAPED + ord(brace)) for brace in "{}")

Progress = frozenset[int]
"""The steps of a glob that the next name may be matched against."""


class Glob:
    """`*`, `?`, `[a-z]`, `{a,b}` and `**`.

    A pattern without a slash is matched against names: at any depth if `recursive`. Brackets and
    braces also stand for themselves, since web frameworks and templates put them in names.
    """

    def __init__(self, pattern: str, *, recursive: bool) -> None:
        # Every alternative's steps in one list, each closed by "". `fnmatch` does not backtrack
        # over a `*` that it has passed, and a set of positions does the same for `**`.
        self._steps: list[str] = []
        starts = set()
        pattern = unicodedata.normalize("NFC", pattern or "*")
        pattern = _ESCAPE.sub(lambda found: chr(_ESCAPED + ord(found[1])), pattern)
        if _UNSUPPORTED.search(pattern) or pattern.count("{") != pattern.count("}"):
            raise invalid(
                "A glob has only *, ?, **, [a-z] and {a,b}. Put a backslash before any other sign."
            )
        for alternative in _expand(pattern) | {pattern}:
            names = [name for name in alternative.split("/") if name not in ("", ".")]
            if alternative.startswith("/") or ".." in names:
                raise invalid("A glob is relative to path. Put the folder in path instead.")
            if recursive and "/" not in alternative.rstrip("/"):
                names.insert(0, "**")
            if names[-1:] == ["**"]:
                names.append("*")
            starts.add(len(self._steps))
            self._steps += [*names, ""]
        self._tests = {step: _compile(step).match for step in self._steps}
        self.start = self._spread(starts)

    def advance(self, progress: Progress, name: str) -> Progress:
        name = unicodedata.normalize("NFC", name)
        return self._spread(
            {
                at if self._steps[at] == "**" else at + 1
                for at in progress
                if self._tests[self._steps[at]](name)
            }
        )

    def matches(self, progress: Progress) -> bool:
        return any(not self._steps[at] for at in progress)

    def matches_path(self, names: Iterable[str]) -> bool:
        return self.matches(reduce(self.advance, names, self.start))

    def goes_deeper(self, progress: Progress) -> bool:
        return any(self._steps[at] for at in progress)

    def _spread(self, positions: set[int]) -> Progress:
        """`**` may stand for no folder at all."""
        for at in list(positions):
            while self._steps[at] == "**" and (at := at + 1) not in positions:
                positions.add(at)
        return frozenset(positions)


def _compile(step: str) -> re.Pattern[str]:
    def unescaped(text: str) -> str:
        signs = (chr(ord(c) - _ESCAPED) if 0 < ord(c) - _ESCAPED < 128 else None for c in text)
        return "".join(
            glob.escape(sign) if sign else c for c, sign in zip(text, signs, strict=True)
        )

    readings = (step.replace("[^", "[!"), step.replace("[", "[[]"))
    return re.compile("|".join(fnmatch.translate(unescaped(each)) for each in set(readings)))


def _expand(pattern: str) -> set[str]:
    done, waiting = set[str](), {pattern}
    while waiting:
        text = waiting.pop()
        if braces := _BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            waiting |= {before + choice + after for choice in braces[1].split(",")}
            if "," not in braces[1]:
                waiting.add(f"{before}{_OPEN}{braces[1]}{_SHUT}{after}")
        else:
            done.add(text)
        if len(done) + len(waiting) > _MAX_ALTERNATIVES:
            raise invalid(f"The glob has more than {_MAX_ALTERNATIVES} alternatives. Use fewer.")
    return done
