"""Ranked search over short texts: BM25 with weighted fields, word stems and prefixes."""

import math
import re
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import islice, takewhile
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

MAX_QUERY_WORDS = 32

_SATURATION = 1.2
_LENGTH_EFFECT = 0.5
_PREFIX_WEIGHT = 0.5
_SHORTEST_PREFIX = 3
_MOST_COMPLETIONS = 50

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Scripts that put no spaces between words, so that each character counts as one."""
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_ENDINGS = (("ies", "y"), ("sses", "ss"), ("ing", ""), ("ed", ""), ("es", ""), ("s", ""), ("e", ""))


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.casefold())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    for ending, replacement in _ENDINGS:
        if plain.endswith(ending) and len(plain) - len(ending) >= 3 and not plain.endswith("ss"):
            return plain.removesuffix(ending) + replacement
    return plain


def words(text: str) -> list[str]:
    """The stems in a text, with `snake_case` and `camelCase` taken apart."""
    spaced = _HUMP.sub(" ", unicodedata.normalize("NFC", text))
    return [_stem(word[:64]) for word in _WORD.findall(spaced)]


class Index(Generic[K]):
    def __init__(self) -> None:
        self.lengths: dict[K, float] = {}
        self._postings: defaultdict[str, dict[K, float]] = defaultdict(dict)
        self._sorted: list[str] | None = None

    def add(self, key: K, fields: Iterable[tuple[str, int]]) -> None:
        """Add a document as texts, each with its weight."""
        counts: Counter[str] = Counter()
        for text, weight in fields:
            for word, count in Counter(words(text)).items():
                counts[word] += count * weight
        for word, count in counts.items():
            self._postings[word][key] = count
        self.lengths[key] = counts.total()
        self._sorted = None

    def matches(self, word: str) -> dict[K, float]:
        """How strongly each document has a word, or one that starts with it."""
        found = dict(self._postings.get(word, {}))
        if len(word) >= _SHORTEST_PREFIX:
            if self._sorted is None:
                self._sorted = sorted(self._postings)
            later = islice(self._sorted, bisect_left(self._sorted, word), None)
            longer = takewhile(lambda other: other.startswith(word), later)
            for other in islice(longer, _MOST_COMPLETIONS):
                for key, count in self._postings[other].items():
                    found.setdefault(key, count * _PREFIX_WEIGHT)
        return found


def rank(query: str, groups: Sequence[tuple[Index[K], Collection[str]]]) -> list[tuple[int, K]]:
    """The documents that match, best first, each with the place of its group.

    A group is an index, and the words that all its documents count as having.
    """
    total = sum(len(index.lengths) for index, _ in groups)
    average = sum(sum(index.lengths.values()) for index, _ in groups) / (total or 1) or 1
    scores: defaultdict[tuple[int, K], float] = defaultdict(float)
    for word in list(dict.fromkeys(words(query[:4000])))[:MAX_QUERY_WORDS]:
        matches = [index.matches(word) for index, _ in groups]
        for found, (index, shared) in zip(matches, groups, strict=True):
            for key in index.lengths if word in shared else ():
                found[key] = found.get(key, 0) + 1
        holders = sum(map(len, matches))
        rarity = math.log(1 + (total - holders + 0.5) / (holders + 0.5))
        for at, found in enumerate(matches):
            lengths = groups[at][0].lengths
            for key, count in found.items():
                damping = _SATURATION * (1 + _LENGTH_EFFECT * (lengths[key] / average - 1))
                scores[at, key] += rarity * count / (count + damping)
    return sorted(scores, key=scores.__getitem__, reverse=True)
