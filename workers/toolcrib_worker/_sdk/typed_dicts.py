"""Letting pydantic take `typing.TypedDict` on Python 3.11.

Pydantic refuses it there because it does not record its bases, which matter only to inherited
validators. Editors import it by default, so each one is given a twin from `typing_extensions`.
"""

import functools
import sys
import types
import typing
from typing import Any

import typing_extensions
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema

_KEPT = ("__module__", "__qualname__", "__doc__", "__required_keys__", "__optional_keys__")


def accept_standard_typed_dicts() -> None:
    if sys.version_info < (3, 12):
        # On the metaclass, so that one is also found inside a dataclass or a pydantic model.
        metaclass: Any = type(typing.TypedDict("Any", {}))  # type: ignore[operator]
        metaclass.__get_pydantic_core_schema__ = _schema_of_twin


def _schema_of_twin(cls: type, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    arguments = typing.get_args(source)
    return handler.generate_schema(_twin(cls)[arguments] if arguments else _twin(cls))


@functools.cache  # Pydantic tells by identity that a type contains itself.
def _twin(cls: Any) -> Any:
    bases: list[Any] = [typing_extensions.TypedDict]
    if parameters := getattr(cls, "__parameters__", ()):
        bases.append(typing.Generic[parameters])  # type: ignore[index]
    members = {
        name: value
        for name, value in vars(cls).items()
        if name in ("__annotations__", "__pydantic_config__") or not name.startswith("__")
    }
    twin = types.new_class(cls.__name__, tuple(bases), exec_body=lambda body: body.update(members))
    for name in _KEPT:
        setattr(twin, name, getattr(cls, name))
    return twin
