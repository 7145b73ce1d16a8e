"""From an upstream's own names to tools' names, and which operations become tools."""

import fnmatch
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

from toolcrib_worker import ConfigError, did_you_mean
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
    """`include`, `exclude` and `read_only`."""

    def __init__(self, settings: SourceSettings) -> None:
        self._read_only = settings.read_only
        self._include, self._exclude = Patterns(settings.include), Patterns(settings.exclude)
        self._names: set[str] = set()

    def keeps(self, known_as: Iterable[str], *, changes_nothing: bool) -> bool:
        """`known_as` holds the tool's name, and what else a user may know the operation by."""
        self._names.update(names := list(known_as))
        included, excluded = self._include.match(names), self._exclude.match(names)
        wanted = (included or not self._include) and not excluded
        return wanted and (changes_nothing or not self._read_only)

    def unmatched(self, *, fixed: bool) -> list[str]:
        """The patterns that matched nothing. Raises `ConfigError` for one that is a mistake.

        Args:
            fixed: Whether every operation is known. If not, a pattern may be for a later one.
        """
        for field, patterns in (("exclude", self._exclude), ("include", self._include)):
            for pattern in sorted(patterns.unmatched):
                stem, star, _ = pattern.partition("*")
                shapes = {name[: len(stem)] + "*" for name in self._names} if star else self._names
                near = did_you_mean(pattern, sorted(shapes), cutoff=0.8)
                if near or (fixed and field == "exclude" and not star):
                    advice = near or " Correct it, or remove it."
                    raise ConfigError(f'"{pattern}" matches no operation.{advice}', field=field)
        return sorted(self._include.unmatched | self._exclude.unmatched)


class Patterns:
    """Letter case is ignored, and only `*` is special."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._compiled = {text: _compile(text) for text in texts}
        self.unmatched = set(self._compiled)

    def __bool__(self) -> bool:
        return bool(self._compiled)

    def match(self, names: Iterable[str]) -> bool:
        lower = [name.lower() for name in names]
        hits = {text for text, pattern in self._compiled.items() if any(map(pattern.match, lower))}
        self.unmatched -= hits
        return bool(hits)


def _compile(pattern: str) -> re.Pattern[str]:
    # fnmatch's expressions do not backtrack, however many stars they have.
    literal = re.sub(r"[?\[]", r"[\g<0>]", pattern.strip().lower())
    return re.compile(fnmatch.translate(literal))
