"""Times and durations, as people read and type them."""

import re
import time

from toolcrib._cli.exits import UsageError

_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) *([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds_in(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    found = _DURATION.fullmatch(text.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"{flag} must be a number and a unit of s, m, h, d or w, such as 30d.")
    return float(found[1]) * _SECONDS[found[2]]


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
