"""From an upstream's own names to tools' names, and which operations become tools."""

import fnmatch
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

from toolcrib_worker.toolkits.sources._settings import SourceSettings

MAX_SEGMENT_CHARS = 64

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]?[a-z]+[0-9]*|[A-Z]+(?![a-z])[0-9]*|[0-9]+")


def words(text: str) -> list[str]:
    """`getHTTPStatus`, `get-http-status` and `GET_HTTP_STATUS` have the same ones."""
    plain = unicodedata.normalize("NFKD", text[:1000])
    if not plain.isascii():
        plain = "".join(char for char in plain if not unicodedata.combining(char))
    return [word.lower() for word in _WORD.findall(plain)]


def segment(text: str) -> str:
    """Any text as one segment of a tool's name."""
    name = "_".join(words(text)) or f"x{_digest(text)}"
    name = name if name[0].isalpha() else f"n{name}"
    if len(name) > MAX_SEGMENT_CHARS:
        return f"{name[: MAX_SEGMENT_CHARS - 7]}_{_digest(text)}"
    return name


def settle(wanted: Mapping[str, str]) -> dict[str, str]:
    """A distinct name for each operation, given the one that each would like, by its identity.

    All that want one name get a suffix that comes from their own identity. So the upstream's order
    does not matter, and a name that a role allows never passes to an operation that shared it.
    """
    wishes = Counter(wanted.values())
    taken, names = set(wishes), {}
    for identity in sorted(wanted):
        name = wanted[identity]
        if wishes[name] > 1:
            while name in taken:
                name = f"{name}_{_digest(identity)}"
            taken.add(name)
        names[identity] = name
    return names


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


class Filter:
    """`include`, `exclude` and `read_only`. Letter case is ignored, and only `*` is special."""

    def __init__(self, settings: SourceSettings) -> None:
        self._read_only = settings.read_only
        self._include = {text: _compile(text) for text in settings.include}
        self._exclude = {text: _compile(text) for text in settings.exclude}
        self.unmatched = {*settings.include, *settings.exclude}
        """The patterns that no operation has matched yet."""

    def keeps(self, known_as: Iterable[str], *, changes_nothing: bool) -> bool:
        """`known_as` holds the tool's name, and what else a user may know the operation by."""
        names = [name.lower() for name in known_as]
        included, excluded = self._hits(self._include, names), self._hits(self._exclude, names)
        wanted = (included or not self._include) and not excluded
        return wanted and (changes_nothing or not self._read_only)

    def _hits(self, patterns: Mapping[str, re.Pattern[str]], names: list[str]) -> bool:
        hits = {text for text, pattern in patterns.items() if any(map(pattern.match, names))}
        self.unmatched -= hits
        return bool(hits)


def _compile(pattern: str) -> re.Pattern[str]:
    # fnmatch's expressions do not backtrack, however many stars they have.
    literal = re.sub(r"[?\[]", r"[\g<0>]", pattern.strip().lower())
    return re.compile(fnmatch.translate(literal))
