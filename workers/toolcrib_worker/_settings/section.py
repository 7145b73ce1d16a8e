"""The base of every part of toolcrib.yaml."""

from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from toolcrib._formats.schema import not_expected
from toolcrib._formats.shape import fold


class Section(BaseModel):
    """Reads keys in any letter case, and takes a key with no value as one left out."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    @model_validator(mode="wrap")
    @classmethod
    def _tidy_keys(cls, given: Any, read: ModelWrapValidatorHandler[Self]) -> Self:
        """A wrong key is reported with the section's other mistakes, and hides none."""
        if not isinstance(given, dict):
            return read(given)
        tidy: dict[str, Any] = {}
        mistakes: list[Any] = []
        for key, value in given.items():
            name = fold(key)
            if name not in cls.model_fields:
                mistakes.append(_mistake(key, not_expected(name, list(cls.model_fields))))
            elif name in tidy:
                mistakes.append(_mistake(key, "is given twice. Keep one."))
            elif value is not None:
                tidy[name] = value
        if not mistakes:
            return read(tidy)
        try:
            read(tidy)
        except ValidationError as error:
            # What the section as a whole lacks may be just what was mistyped.
            of_keys = [each for each in error.errors() if each["loc"]]
            mistakes += [e for e in of_keys if e["type"] != "missing" or len(e["loc"]) > 1]
        raise ValidationError.from_exception_data(cls.__name__, mistakes, hide_input=True)


def _mistake(key: str, message: str) -> dict[str, Any]:
    return {"type": "value_error", "loc": (key,), "input": None, "ctx": {"error": message}}
