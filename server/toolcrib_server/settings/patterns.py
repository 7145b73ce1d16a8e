"""Patterns for tools' paths: `*` within one segment, `**` for any number, a lone `*` for all."""

import re
from collections.abc import Iterable

_VALID = re.compile(r"[a-z0-9_*]+(\.[a-z0-9_*]+)*")


def check_pattern(text: str) -> str:
    """Raises `ValueError`."""
    pattern = text.strip().lower()
    segments = pattern.split(".")
    if not _VALID.fullmatch(pattern) or any("**" in each and each != "**" for each in segments):
        raise ValueError('must be a path in which "*" is one segment and "**" is any number')
    return pattern


def check_path_pattern(text: str) -> str:
    pattern = check_pattern(text)
    if "." not in pattern and pattern not in ("*", "**"):
        # Under `deny`, a pattern that matches nothing would fail without a sound.
        raise ValueError(f'matches no path. Write "{pattern}.**", or "**.{pattern}" for a tool')
    return pattern


def _expression(pattern: str) -> str:
    """It is matched against the path with a dot after each segment."""
    return "".join(
        r"(?:[^.]+\.)*" if segment == "**" else segment.replace("*", "[^.]*") + r"\."
        for segment in ("**" if pattern == "*" else pattern).split(".")
    )


class Patterns:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        given = list(patterns)
        self.everything = "*" in given or "**" in given
        self._whole = re.compile("|".join(map(_expression, given))) if given else None
        self._firsts = re.compile("|".join(_expression(each.split(".")[0]) for each in given))

    def __bool__(self) -> bool:
        return self._whole is not None

    def match(self, path: str) -> bool:
        return self.everything or bool(self._whole and self._whole.fullmatch(path + "."))

    def cover(self, path: str) -> bool:
        """Whether they match the path, or a group that it lies in."""
        return self.everything or bool(self._whole and self._whole.match(path + "."))

    def cover_all_of(self, name: str) -> bool:
        """Whether they cover every tool under this first segment, whatever it is called."""
        return self.cover(f"{name}.?")  # Only a wildcard matches "?".

    def reach_into(self, name: str) -> bool:
        """Whether some path that starts with this segment could match."""
        return bool(self._firsts.fullmatch(name + "."))
