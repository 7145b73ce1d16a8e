"""Calls, counted in plain numbers. prometheus-client's own would take a lock for each."""

from bisect import bisect_left
from collections import Counter

from toolcrib import ErrorCode, ToolcribError, ToolResult
from toolcrib_server.catalog.entry import Target

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
"""Of the latency buckets, in seconds."""

MAX_TOOLS = 500
OTHER = "(other)"


def _reasons(kind: type[ToolcribError]) -> set[str]:
    return {kind.reason}.union(*map(_reasons, kind.__subclasses__()))


_CODES = {code.value for code in ErrorCode} | _reasons(ToolcribError)


class Tally:
    __slots__ = ("buckets", "errors", "seconds", "unknown_outcomes")

    def __init__(self) -> None:
        self.buckets = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0
        self.errors: Counter[str] = Counter()
        self.unknown_outcomes = 0


class CallCounts:
    def __init__(self) -> None:
        self.running = 0
        self.tallies: dict[tuple[str, str, str], Tally] = {}
        """By toolkit, configuration and tool."""

    def add(self, target: Target | None, result: ToolResult, seconds: float) -> None:
        labels = _labels(target) if target else ("", "", "")
        tally = self.tallies.get(labels) or self._new_tally(labels)
        tally.buckets[bisect_left(BOUNDS, seconds)] += 1
        tally.seconds += seconds
        if not result.success:
            tally.errors[known_code(result)] += 1
            tally.unknown_outcomes += result.outcome_unknown

    def _new_tally(self, labels: tuple[str, str, str]) -> Tally:
        if len(self.tallies) >= MAX_TOOLS and labels[0]:
            labels = (labels[0], "", OTHER)
        return self.tallies.setdefault(labels, Tally())


def known_code(result: ToolResult) -> str:
    """A failure's code. A worker may make up its own, and those count as `TOOL_ERROR`."""
    return str(result.error_code if result.error_code in _CODES else ErrorCode.TOOL_ERROR)


def _labels(target: Target) -> tuple[str, str, str]:
    """Only names that the operator or a plugin's author chose."""
    entry, name = target.entry, target.tool.name
    own = entry.configuration
    if own.scope == "operator":
        return own.toolkit, own.name, name
    return own.toolkit, "", name if name in entry.offer.tools.by_name else OTHER
