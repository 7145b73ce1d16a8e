"""Reading a toolkit's settings as people type them.

A client knows only the settings' schema, and a worker has their model. Both use `SettingsReader`.
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from toolcrib._formats import json_text
from toolcrib._formats.schema import field_name, validator_for
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import quote
from toolcrib._protocol.models import Problem

Path = tuple[str | int, ...]
T = TypeVar("T")


class SettingsReader(ABC, Generic[T]):
    """Gives each key its declared spelling, and notes keys that are repeated or not allowed.

    `T` describes what a value should be.
    """

    def __init__(self, *, admin: bool) -> None:
        self.admin = admin
        self.problems: list[Problem] = []

    @abstractmethod
    def read(self, expected: T, value: Any, path: Path) -> Any:
        """The tidied value. For an object with declared members, call `members`."""

    @abstractmethod
    def lookup(self, expected: T, key: str, path: Path) -> tuple[str, T, bool] | None:
        """A member's declared name and type, and whether it is operator-only. None drops it."""

    def members(self, expected: T, given: dict[str, Any], path: Path) -> dict[str, Any]:
        tidy: dict[str, Any] = {}
        for key, value in given.items():
            if found := self.lookup(expected, key, path):
                name, inner, operator_only = found
                item = self.read(inner, value, (*path, name))
                if tidy.setdefault(name, item) != item:
                    self.note((*path, name), f"is given again as {quote(key)}, with another value")
                elif operator_only and not self.admin and item is not None:
                    self.note((*path, name), "may be set only by the operator or an admin")
        return tidy

    def note(self, path: Path, message: str) -> None:
        self.problems.append(Problem(field_name(path), message))


def check_settings(schema_json: str, config_json: str, *, admin: bool) -> list[Problem]:
    """What is wrong with settings, in words that hold none of their values. Raises `JsonError`."""
    reader = _SchemaReader(admin=admin)
    given = json_text.parse_object(config_json, decimals=True)
    tidy = reader.read(Shape(json_text.loads(schema_json)), given, ())
    found = validator_for(schema_json).problems(tidy)
    return reader.problems + [problem for problem in found if problem not in reader.excused]


class _SchemaReader(SettingsReader[Shape]):
    """Also gives scalars their declared type, as the worker's model will."""

    def __init__(self, *, admin: bool) -> None:
        super().__init__(admin=admin)
        self.excused: set[Problem] = set()
        """What the validator will find, not knowing of shorthands."""

    def read(self, expected: Shape, value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [self.read(expected.items, item, (*path, at)) for at, item in enumerate(value)]
        if not isinstance(value, dict):
            return expected.coerce(value)
        tidy = self.members(expected, value, path)
        for name in expected.stood_in_for(tidy):
            self.excused.add(Problem(field_name((*path, name)), "is required"))
        return tidy

    def lookup(self, expected: Shape, key: str, path: Path) -> tuple[str, Shape, bool]:
        member = expected.member(name := expected.spelling(key))
        return name, member, bool(member.get("x-operator-only"))
