"""The base of every part of toolcrib.yaml."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from toolcrib._formats.schema import not_expected
from toolcrib._formats.shape import fold


class UnknownKeyError(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    """Reads keys in any letter case, and takes a key with no value as one left out."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        tidy: dict[str, Any] = {}
        for key, value in given.items():
            name = fold(key)
            if name not in cls.model_fields:
                raise UnknownKeyError(key, not_expected(name, list(cls.model_fields)))
            if name in tidy:
                raise UnknownKeyError(key, "is given twice. Keep one.")
            if value is not None:
                tidy[name] = value
        return tidy
