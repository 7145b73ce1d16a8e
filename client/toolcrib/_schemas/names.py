"""Names that every provider accepts, for properties and definitions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_MAX_CHARS = 64
_LEGAL_PROPERTY = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{0,{_MAX_CHARS - 1}}}")
_ILLEGAL = re.compile(r"[^A-Za-z0-9_]+")
_OPERATORS = str.maketrans({"<": " lt ", ">": " gt ", "=": " eq ", "!": " not "})


def _spelled(text: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return _ILLEGAL.sub("_", plain.translate(_OPERATORS)).strip("_")


class Namer:
    """Makes legal names that differ from each other, and from those that are `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._clashes = Counter[str]()

    def new(self, like: str) -> str:
        stem = _spelled(like) or "field"
        name = stem = (f"_{stem}" if stem[0].isdigit() else stem)[: _MAX_CHARS - 8]
        while name in self._taken:
            self._clashes[stem] += 1
            name = f"{stem}_{self._clashes[stem] + 1}"
        self._taken.add(name)
        return name


def is_legal(name: str) -> bool:
    return _LEGAL_PROPERTY.fullmatch(name) is not None


def aliases(properties: Iterable[str]) -> dict[str, str]:
    """For each name that some provider would refuse, a legal one that is not among the others."""
    names = sorted(set(properties))
    namer = Namer(names)
    return {name: namer.new(name) for name in names if not is_legal(name)}
