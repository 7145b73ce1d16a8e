"""Ranked search over texts: BM25 with weighted fields, word stems and prefixes."""

import heapq
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Generic, TypeVar

import Stemmer  # type: ignore[import-not-found]

K = TypeVar("K", bound=Hashable)

MAX_QUERY_WORDS = 32

_SATURATION = 1.2
_LENGTH_EFFECT = 0.5
_PREFIX_WEIGHT = 0.5
_WEIGHT_BESIDE_MEANING = 0.15
"""What the best match by words adds to a cosine."""
_SHORTEST_PREFIX = 3
_MOST_COMPLETIONS = 50
_LONGEST_KNOWN = 24
_MOST_KNOWN = 100_000
_EXCERPT = 240
_PLACES_TRIED = 5
_PIECE = 16_384
"""Characters handled at once. A regular expression holds the interpreter until it is done."""

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Scripts that put no spaces between words, so that each character counts as one."""
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_SPACE = re.compile(r"[\W_]")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_ENGLISH = Stemmer.Stemmer("english", maxCacheSize=0)


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.casefold())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return str(_ENGLISH.stemWord(plain))


def words(text: str) -> list[str]:
    """The stems in a text, with `snake_case` and `camelCase` taken apart."""
    parted = _HUMP.sub(" ", unicodedata.normalize("NFC", text))
    return [_stem(word[:64]) for word in _WORD.findall(parted)]


def spaced(name: str) -> str:
    """A name as words that a model of language would know."""
    return " ".join(_SPACE.sub(" ", _HUMP.sub(" ", name)).split())


def _terms(text: str) -> list[str]:
    """With `GitHub` whole as well as in parts, since people also type `github`."""
    if not _HUMP.search(text):
        return words(text)
    return words(text) + [_stem(word[:64]) for word in _WORD.findall(text) if _HUMP.search(word)]


class _KnownTerms(dict[str, list[str]]):
    """The terms of what stands between two spaces. Unlike `lru_cache`, it keeps no long key."""

    def __missing__(self, run: str) -> list[str]:
        terms = _terms(run)
        if len(run) <= _LONGEST_KNOWN:
            if len(self) >= _MOST_KNOWN:
                self.clear()
            self[run] = terms
        return terms


_known_terms = _KnownTerms()


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        space = _SPACE.search(text, start + _PIECE, start + 2 * _PIECE)
        end = space.start() if space else start + 2 * _PIECE
        yield text[start:end]
        start = end


def count_words(fields: Iterable[tuple[str, int]]) -> Counter[str]:
    """The stems of a document that is given as texts, each with its weight."""
    counts: Counter[str] = Counter()
    for text, weight in fields:
        for piece in _pieces(text):
            terms = list(map(_known_terms.__getitem__, piece.split()))
            counts.update(chain.from_iterable(terms * weight))
    return counts


def _query_words(query: str) -> list[str]:
    return list(dict.fromkeys(_terms(query[:4000])))[:MAX_QUERY_WORDS]


def _places(text: str, word: str) -> Iterator[int]:
    at = -1
    for _ in range(_PLACES_TRIED):
        if (at := text.find(word, at + 1)) < 0:
            return
        yield at


def excerpt(text: str, query: str) -> str:
    """A line's worth of text, from where most words of the query first come together."""
    # "query" is the stem of "queries" too.
    stems = [word.removesuffix("y") if len(word) > 3 else word for word in _query_words(query)]
    best, most = text[: 2 * _EXCERPT], 0
    for piece in _pieces(text):
        folded = piece.lower()
        for at in sorted(at for stem in stems for at in _places(folded, stem)):
            if (held := sum(stem in folded[at : at + _EXCERPT // 2] for stem in stems)) > most:
                start = max(0, at - _EXCERPT // 4)
                start = piece.find(" ", start, at) + 1 or start if start else 0
                best, most = piece[start : start + 2 * _EXCERPT], held
        if most == len(stems):
            break
    return " ".join(best.split())[:_EXCERPT]


class Index(Generic[K]):
    def __init__(self) -> None:
        self.lengths: dict[K, float] = {}
        self.size = 0
        """Words, counted once in each document."""
        self._words: dict[K, tuple[str, ...]] = {}
        self._postings: dict[str, dict[K, float]] = {}
        self._by_start: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, key: K, fields: Iterable[tuple[str, int]]) -> None:
        """Add a document as texts, each with its weight."""
        self.put(key, count_words(fields))

    def put(self, key: K, counts: Counter[str]) -> None:
        """Add or replace a document whose words have been counted."""
        self.remove(key)
        for word, count in counts.items():
            if (holders := self._postings.get(word)) is None:
                holders = self._postings[word] = {}
                self._by_start[word[:_SHORTEST_PREFIX]][word] = None
            holders[key] = count
        self._words[key] = tuple(counts)
        self.lengths[key] = counts.total()
        self.size += len(counts)

    def remove(self, key: K) -> None:
        self.lengths.pop(key, None)
        for word in self._words.pop(key, ()):
            self.size -= 1
            del self._postings[word][key]
            if not self._postings[word]:
                start = word[:_SHORTEST_PREFIX]
                del self._postings[word], self._by_start[start][word]
                if not self._by_start[start]:
                    del self._by_start[start]

    def matches(self, word: str) -> dict[K, float]:
        """How strongly each document has a word, or one that starts with it."""
        found = dict(self._postings.get(word, {}))
        if len(word) >= _SHORTEST_PREFIX:
            alike = self._by_start.get(word[:_SHORTEST_PREFIX], ())
            longer = (other for other in alike if other.startswith(word) and other != word)
            for other in heapq.nsmallest(_MOST_COMPLETIONS, longer):
                for key, count in self._postings[other].items():
                    found.setdefault(key, count * _PREFIX_WEIGHT)
        return found


def rank(
    query: str,
    groups: Sequence[tuple[Index[K], Collection[str]]],
    near: Mapping[tuple[int, K], float] | None = None,
) -> list[tuple[int, K]]:
    """The documents that match, best first, each with the place of its group.

    A group is an index, and the words that all its documents count as having. `near` has
    documents' cosines with the query, if search goes by meaning.
    """
    total = sum(len(index.lengths) for index, _ in groups)
    average = sum(sum(index.lengths.values()) for index, _ in groups) / (total or 1) or 1
    scores: defaultdict[tuple[int, K], float] = defaultdict(float)
    for word in _query_words(query):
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
    if near:
        weight = _WEIGHT_BESIDE_MEANING / max(scores.values(), default=1)
        scores = defaultdict(float, {key: score * weight for key, score in scores.items()})
        for document, cosine in near.items():
            scores[document] += cosine
    return sorted(scores, key=scores.__getitem__, reverse=True)
