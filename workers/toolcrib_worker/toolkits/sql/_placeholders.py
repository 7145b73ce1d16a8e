"""Rewriting a statement's placeholders, and finding a position again in what its author wrote."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from toolcrib_worker import did_you_mean
from toolcrib_worker.toolkits.sql._errors import invalid

Params = Sequence[Any] | Mapping[str, Any]
"""Values by position or, for the `:name` placeholders of a declared tool, by name."""

NAME = r"[A-Za-z_][A-Za-z0-9_]*"


@dataclass(frozen=True, slots=True)
class Rewritten:
    text: str
    growth: tuple[tuple[int, int], ...] = ()
    """Where in `text` it became longer or shorter than the original, and by how much."""

    def original_position(self, position: int) -> int:
        return position - sum(added for at, added in self.growth if at < position)


def rewrite(sql: str, replacements: Iterable[tuple[int, int, str]]) -> Rewritten:
    """Each replacement is a start, an end and the text for what lies between, in order."""
    parts, growth, done, added = [], [], 0, 0
    for start, end, text in replacements:
        parts += [sql[done:start], text]
        done = end
        if extra := len(text) - (end - start):
            added += extra
            growth.append((done + added, extra))
    return Rewritten("".join([*parts, sql[done:]]), tuple(growth))


def values_named(names: Sequence[str], params: Mapping[str, Any]) -> list[Any]:
    try:
        return [params[name] for name in names]
    except KeyError as error:
        (name,) = error.args
        advice = did_you_mean(name, params) or " Declare it there."
        raise invalid(f"The SQL uses :{name}, which is not in params.{advice}") from None
