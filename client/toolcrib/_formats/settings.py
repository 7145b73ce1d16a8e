"""Checking a toolkit's settings against its schema alone, as leniently as its worker reads them."""

from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.schema import field_name, validator_for
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import quote
from toolcrib._protocol.models import Problem

Path = tuple[str | int, ...]


def check_settings(schema_json: str, config_json: str, *, admin: bool) -> list[Problem]:
    """What is wrong with settings, in words that hold none of their values. Raises `JsonError`."""
    reader = _Reader(admin)
    given = json_text.parse_object(config_json, decimals=True)
    tidy = reader.read(Shape(json_text.loads(schema_json)), given, ())
    found = validator_for(schema_json).problems(tidy)
    return reader.problems + [problem for problem in found if problem not in reader.excused]


class _Reader:
    """Gives names their declared spelling and values their declared type."""

    def __init__(self, admin: bool) -> None:
        self._admin = admin
        self.problems: list[Problem] = []
        self.excused: set[Problem] = set()
        """What the validator will find, not knowing of shorthands."""

    def read(self, shape: Shape, value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [self.read(shape.items, item, (*path, at)) for at, item in enumerate(value)]
        if not isinstance(value, dict):
            return shape.coerce(value)
        tidy: dict[str, Any] = {}
        for key, given in value.items():
            name = shape.spelling(key)
            member, field = shape.member(name), field_name((*path, name))
            item = self.read(member, given, (*path, name))
            if tidy.setdefault(name, item) != item:
                again = f"is given again as {quote(key)}, with another value"
                self.problems.append(Problem(field, again))
            elif not self._admin and item is not None and member.get("x-operator-only"):
                self.problems.append(Problem(field, "may be set only by the operator or an admin"))
        for name in shape.stood_in_for(tidy):
            self.excused.add(Problem(field_name((*path, name)), "is required"))
        return tidy
