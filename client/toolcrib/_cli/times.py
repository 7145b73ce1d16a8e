"""Moments as people type them. One without a zone is local."""

import contextlib
import re
import time
from datetime import date, datetime, timedelta

from toolcrib._cli.exits import UsageError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?(?: ago)?"
)
_CLOCK = re.compile(
    r"(?:^|,? |(?<=\d)t)(\d\d?)(?::(\d\d)|(?= ?[ap]m))(:\d\d(?:\.\d+)?)? ?([ap]m)?"
    r" ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"
)
_EPOCH = re.compile(r"[0-9]{10}(\.[0-9]+)?")
_MONTH = re.compile(r"[12][0-9]{3}[-/](0?[1-9]|1[0-2])")
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y")


def moment_in(text: str | None, flag: str, *, is_end: bool = False) -> float | None:
    """Seconds since the epoch. A day alone is its start, or with `is_end` the next day's."""
    if text is None:
        return None
    typed = " ".join(text.lower().split())
    if _EPOCH.fullmatch(typed):
        return float(typed)
    if _MONTH.fullmatch(typed):
        return _month(typed, is_end=is_end)
    if re.fullmatch(r"\d+ ?M", text.strip()):
        raise UsageError(f"{flag} could be minutes or months. Write min, or a number of days.")
    if ago := _AGO.fullmatch("0s" if typed == "now" else typed):
        return time.time() - float(ago[1]) * _UNITS[ago[2][0]]
    clock = _CLOCK.search(typed)
    days = _days(typed[: clock.start()] or "today" if clock else typed)
    if len(days) > 1:
        one, other = sorted(days)
        raise UsageError(f"{flag} could be {one} or {other}. Write one of those.")
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if days and clock:
            return datetime.fromisoformat(f"{days.pop()}T{_iso(clock)}").timestamp()
        if days:
            return datetime.fromisoformat(str(days.pop() + timedelta(is_end))).timestamp()
    raise UsageError(f'{flag} must be like 2026-01-31, "2026-01-31 14:30", yesterday or 24h.')


def _month(text: str, *, is_end: bool) -> float:
    year, month = divmod(int(text[:4]) * 12 + int(text[5:]) - 1 + is_end, 12)
    return datetime(year, month + 1, 1).timestamp()


def _days(text: str) -> set[date]:
    """Each that it may mean."""
    if text in ("today", "yesterday"):
        return {date.today() - timedelta(text == "yesterday")}
    if text.isdecimal() and len(text) == len("yyyymmdd"):
        text = f"{text[:4]} {text[4:6]} {text[6:]}"
    words = " ".join(re.split(r"[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    found = set()
    for order in _ORDERS:
        with contextlib.suppress(ValueError):
            found.add(datetime.strptime(words, order).date())
    return found


def _iso(clock: re.Match[str]) -> str:
    hour, minute, seconds, half, zone = clock.groups("")
    if half and int(hour) > 12:
        raise ValueError
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    return f"{hours:02}:{minute or '00'}{seconds}{'Z' if zone.isalpha() else zone}"
