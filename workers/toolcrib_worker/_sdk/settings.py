"""A toolkit's settings: their schema, and reading them as people type them."""

import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Annotated, Any, get_args, get_origin

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from toolcrib._formats.schema import not_expected, subschemas
from toolcrib._formats.settings import Path, SettingsReader
from toolcrib._formats.shape import fold
from toolcrib_worker._sdk.errors import InvalidSettingsError
from toolcrib_worker._sdk.marks import OperatorOnly, ServerPath
from toolcrib_worker._settings.problems import problems_of


class NoSettings(BaseModel):
    pass


class _SettingsSchema(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        model = schema["cls"]
        if "properties" in result and issubclass(model, BaseModel):
            if model.model_config.get("extra") != "allow":
                result["additionalProperties"] = False
            for name, field in model.model_fields.items():
                first, *aliases = _names(name, field)
                if aliases and first in result["properties"]:
                    result["properties"][first]["x-aliases"] = aliases
        return result


def settings_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_SettingsSchema)
    for node in subschemas(schema):
        # Pydantic marks only the string branch of an optional secret.
        if any(isinstance(b, dict) and b.get("writeOnly") for b in node.get("anyOf", ())):
            node["writeOnly"] = True
        if node.get("writeOnly") and node.get("default"):
            del node["default"]
    return schema


def read_settings(model: type[BaseModel], given: dict[str, Any], *, trusted: bool) -> BaseModel:
    """Validate settings. Raises `InvalidSettingsError` with everything that is wrong."""
    reader = _ModelReader(admin=trusted)
    tidy = reader.members(model, given, ())
    try:
        settings = model.model_validate(tidy)
    except ValidationError as error:
        raise InvalidSettingsError(reader.problems + problems_of(error)) from None
    if reader.problems:
        raise InvalidSettingsError(reader.problems)
    return settings


class _ModelReader(SettingsReader[Any]):
    """Follows type annotations, which show restricted settings that a schema may leave out."""

    def lookup(self, expected: Any, key: str, path: Path) -> tuple[str, Any, bool] | None:
        exact = {
            spelling: (names[0], field)
            for name, field in expected.model_fields.items()
            for names in [_names(name, field)]
            for spelling in names
        }
        folded = {fold(spelling): found for spelling, found in exact.items()}
        if found := exact.get(key) or folded.get(fold(key)):
            name, field = found
            return name, field.annotation, not self.admin and _is_operator_only(field)
        if expected.model_config.get("extra") == "allow":
            return key, Any, False
        declared = list(dict.fromkeys(name for name, _ in exact.values()))
        self.note((*path, key), not_expected(key, declared))
        return None

    def read(self, expected: Any, value: Any, path: Path) -> Any:
        if not isinstance(value, dict | list):
            return value
        if _is_model(expected) and isinstance(value, dict) and not expected.__pydantic_root_model__:
            return self.members(expected, value, path)
        origin = get_origin(expected)
        inner = [arg for arg in get_args(expected) if arg not in (type(None), Ellipsis)]
        if origin in (dict, Mapping) and isinstance(value, dict) and inner:
            return {key: self.read(inner[-1], item, (*path, key)) for key, item in value.items()}
        if (
            origin in (list, set, frozenset, tuple, Sequence)
            and isinstance(value, list)
            and len(inner) == 1
        ):
            return [self.read(inner[0], item, (*path, at)) for at, item in enumerate(value)]
        if origin is Annotated or (origin in (typing.Union, types.UnionType) and len(inner) == 1):
            return self.read(inner[0], value, path)
        # How any other type is read, such as which branch of a union applies, is for pydantic to
        # say, so a restricted setting anywhere in it restricts the whole value.
        if not self.admin and _restricted_keys(expected, set()) & set(_keys_in(value)):
            self.note(path, "holds a setting that only the operator or an admin may set")
        return value


def _names(name: str, field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [choice for choice in choices if isinstance(choice, str)] or [name]


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and BaseModel in getattr(annotation, "__mro__", ())


def _parts(annotation: Any) -> Iterator[Any]:
    """A type and all that it is made of, short of the fields of pydantic models."""
    seen: list[Any] = []
    pending = [annotation]
    while pending:
        part = pending.pop()
        if any(part is other for other in seen):
            continue
        seen.append(part)
        yield part
        pending += [*get_args(part), get_origin(part), getattr(part, "__value__", None)]
        if isinstance(part, type) and (is_dataclass(part) or issubclass(part, dict | tuple)):
            pending += _hints(part)
        elif _is_model(part) and part.__pydantic_root_model__:
            root = part.model_fields["root"]
            pending += [root.annotation, *root.metadata]


def _hints(record: type) -> list[Any]:
    try:
        return list(typing.get_type_hints(record, include_extras=True).values())
    except NameError:
        return [OperatorOnly]  # What cannot be seen may be restricted.


def _is_operator_only(field: FieldInfo) -> bool:
    return any(
        part is OperatorOnly or isinstance(part, OperatorOnly | ServerPath)
        for annotation in (field.annotation, *field.metadata)
        for part in _parts(annotation)
    )


def _restricted_keys(annotation: Any, seen: set[type]) -> set[str]:
    keys: set[str] = set()
    for model in filter(_is_model, _parts(annotation)):
        if model not in seen:
            seen.add(model)
            for name, field in model.model_fields.items():
                if _is_operator_only(field):
                    keys.update([name, *_names(name, field)])
                keys |= _restricted_keys(field.annotation, seen)
    return keys


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys_in(item)
