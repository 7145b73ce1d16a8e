"""A rule's `when`: CEL over `args`, `user` and `tool`.

CEL has doubles, and callers send decimals. A decimal that a double spells the same compares exactly
as that double. Any other lies between two doubles, and the condition is tried with each of them
that it does not itself name. If the outcomes differ, it has none.
"""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from toolcrib._formats.suggest import did_you_mean

_VARIABLES = ("args", "user", "tool")
_FIELDS = {
    "user": ("name", "role", "subject", "claims"),
    "tool": ("path", "name", "toolkit", "side_effects", "destructive", "tags"),
}
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_NUMBER = re.compile(r"(?<![\w.])(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?")
_FIELD = re.compile(r"(?<![\w.])(user|tool)\.(\w+)")
_LOOP_VARIABLE = re.compile(r"\.(?:all|exists|exists_one|map|filter)\(\s*(\w+)")
_TYPES = ("int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type")


class _TooCloseError(Exception):
    """No double can stand in for a number."""


class Condition:
    def __init__(self, source: str) -> None:
        """Raises `ValueError`."""
        import cel  # Only a gateway that has rules loads it.

        try:
            self._program = cel.compile(source)
        except ValueError as error:
            cause = str(error).partition("<input>:")[2].partition("\n")[0] or str(error)
            raise ValueError(f"is not valid CEL, at {cause[:200]}") from None
        code = _STRING.sub('""', source)
        known = {*_VARIABLES, *_TYPES, *_LOOP_VARIABLE.findall(code)}
        for name in self._program.variables():
            if name not in known and not name.startswith("@"):
                raise ValueError(f'names "{name}". It may name args, user and tool')
        for variable, field in _FIELD.findall(code):
            if field not in (fields := _FIELDS[variable]):
                hint = did_you_mean(field, fields) or f" It has {', '.join(fields)}."
                raise ValueError(f"names {variable}.{field}, which does not exist.{hint}")
        numbers = [Decimal(text) for text in _NUMBER.findall(code)]
        if any(len(set(_stand_ins(number, frozenset()))) > 1 for number in numbers):
            raise ValueError("has a number with more digits than CEL keeps. Round it to 15")
        self._named = [name for name in _VARIABLES if name in self._program.variables()]
        self._literals = frozenset(map(float, numbers))

    def holds(self, facts: Mapping[str, Any]) -> bool | None:
        """None if it cannot be evaluated. Fractions among the facts are `Decimal`."""
        inexact: dict[tuple[float, float], Decimal] = {}
        facts = {name: facts[name] for name in self._named if name in facts}  # Each costs time.
        try:
            outcome = self._program.execute(self._for_cel(facts, 0, inexact))
            if inexact and outcome != self._program.execute(self._for_cel(facts, 1, inexact)):
                return None
        except BaseException:  # A panic in the library is no `Exception`.
            return None
        return outcome if isinstance(outcome, bool) else None

    def _for_cel(self, value: Any, side: int, inexact: dict[tuple[float, float], Decimal]) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, (dict, Mapping)):
            return {key: self._for_cel(item, side, inexact) for key, item in value.items()}
        if isinstance(value, list):
            return [self._for_cel(item, side, inexact) for item in value]
        if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**63):
            pair = _stand_ins(number := Decimal(value), self._literals)
            if Decimal(repr(pair[0])) != number and inexact.setdefault(pair, number) != number:
                raise _TooCloseError
            return pair[side]
        return value


def _stand_ins(number: Decimal, named: frozenset[float]) -> tuple[Any, Any]:
    """A lower and an upper value that compare with every named number as `number` does."""
    if number.copy_abs() < 2**63 and number == number.to_integral_value():
        return int(number), int(number)
    nearest = float(number)
    if (spelt := Decimal(repr(nearest))) == number:
        return nearest, nearest
    other = math.nextafter(nearest, math.inf if spelt < number else -math.inf)
    if not (usable := sorted(each for each in (nearest, other) if abs(each) not in named)):
        raise _TooCloseError
    return usable[0], usable[-1]


@lru_cache(maxsize=4096)
def condition_for(source: str) -> Condition:
    return Condition(source)


def check_condition(source: str) -> str:
    condition_for(source)
    return source
