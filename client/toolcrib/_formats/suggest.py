"""Naming what somebody probably meant."""

import difflib
import json
from collections.abc import Iterable

_LONGEST_QUOTED = 120
_MOST_COMPARED = 200


def quote(name: str) -> str:
    """A caller's text made fit for a message: quoted, on one line, and of bounded length."""
    short = name if len(name) <= _LONGEST_QUOTED else name[:_LONGEST_QUOTED] + "..."
    return json.dumps(short, ensure_ascii=not short.isprintable())


def nearest(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The candidate closest to `name`, if any is as alike as `cutoff`. Letter case is ignored."""
    wanted = name[:_LONGEST_QUOTED].lower()
    by_lower = {candidate.lower(): candidate for candidate in candidates}
    shortlist = list(by_lower)
    if len(shortlist) > _MOST_COMPARED:
        # difflib takes about a second on 10,000 names, so it sees only the likeliest.
        pairs = {wanted[at : at + 2] for at in range(len(wanted) - 1)}
        shortlist.sort(
            key=lambda other: abs(len(other) - len(wanted)) - 2 * sum(p in other for p in pairs)
        )
    close = difflib.get_close_matches(wanted, shortlist[:_MOST_COMPARED], n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def did_you_mean(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str:
    """` Did you mean "x"?`, ready to append to a sentence, or nothing."""
    close = nearest(name, candidates, cutoff)
    return f" Did you mean {quote(close)}?" if close else ""
