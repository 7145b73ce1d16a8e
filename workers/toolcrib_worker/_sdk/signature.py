"""What a function's type hints and docstring say about it as a tool."""

import functools
import inspect
import math
import types
import typing
from collections import abc
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_origin

import pydantic
import pydantic_core
from pydantic.json_schema import GenerateJsonSchema

from toolcrib import Content, ErrorCode
from toolcrib._formats.schema import NUMBER_BOUNDS, summarise
from toolcrib_worker._sdk.context import Context
from toolcrib_worker._sdk.errors import PluginError, ToolError
from toolcrib_worker._sdk.output import Output, RawJson
from toolcrib_worker._sdk.typed_dicts import accept_standard_typed_dicts
from toolcrib_worker._settings.problems import problems_of

accept_standard_typed_dicts()

_EMPTY = inspect.Parameter.empty
_STREAMS = (
    *(abc.Iterator, abc.Iterable, abc.Generator),
    *(abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator),
)
_DEFINE_IT = "Import or define the type above the tool, outside `if TYPE_CHECKING`."
_NO_SCHEMA = (
    pydantic.PydanticUserError,
    pydantic.PydanticUndefinedAnnotation,
    pydantic_core.SchemaError,
)


class _TerseSchema(GenerateJsonSchema):
    """Leaves out titles that only repeat a name: a model pays for every token of a schema."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        result = super().default_schema(schema)
        if isinstance(default := result.get("default"), float) and not math.isfinite(default):
            del result["default"]  # JSON cannot say `limit: float = math.inf`.
        return result

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Pydantic bounds only the number. The gateway's checks and rules read the string too."""
        result = super().decimal_schema(schema)
        number, text = result.get("anyOf", ({}, {}))
        text.pop("pattern", None)  # Pydantic 2.12's refuses an exponent, which it reads.
        text.update({key: number[key] for key in NUMBER_BOUNDS if key in number}, format="decimal")
        return result

    def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
        result = super().generate(schema, mode)
        for named in (result, *result.get("$defs", {}).values()):
            named.pop("title", None)
        return result


class Signature:
    """A function's parameters, its context slot and its return type."""

    def __init__(
        self, function: Callable[..., Any], local_names: Mapping[str, Any], *, method: bool = False
    ) -> None:
        self._function = unwrapped(function)
        self._local_names = local_names
        self._signature = inspect.signature(function)
        fixed = function.keywords if isinstance(function, functools.partial) else {}
        listed = list(self._signature.parameters.values())[method:]
        declared = [p for p in listed if p.name not in fixed]
        self._hints = {p.name: self._resolve(p.annotation, f'"{p.name}"') for p in declared}
        self.context = next((p.name for p in declared if self._is_context(p.name)), None)
        """The name of the parameter that takes the `Context`."""
        self.context_is_first = any(
            p.name == self.context and p.kind is not p.KEYWORD_ONLY for p in declared[:1]
        )
        self.reserved = frozenset([*fixed, *filter(None, [self.context])])
        """Parameters that no caller may fill, even through `**rest`."""
        self._open_ended = any(p.kind is p.VAR_KEYWORD for p in declared)
        self._parameters = [
            p for p in declared if p.name != self.context and p.kind is not p.VAR_KEYWORD
        ]
        for parameter in self._parameters:
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise PluginError(f'"{parameter.name}" cannot be passed by name. Make it so.')

    def arguments(self, described: Mapping[str, str]) -> "Arguments":
        """The schema of the parameters, with the given descriptions, and their converter."""
        try:
            return self._arguments(self._parameters, described)
        except _NO_SCHEMA as error:
            for parameter in self._parameters:
                try:
                    self._arguments([parameter], described)
                except _NO_SCHEMA as cause:
                    raise PluginError(_no_schema(f'"{parameter.name}"', cause)) from None
            raise PluginError(_no_schema("its parameters", error)) from None

    def output_schema(self, *, streaming: bool) -> dict[str, Any] | None:
        hint = self._resolve(self._signature.return_annotation, "the return value")
        if streaming:
            hint = get_args(hint)[0] if get_origin(hint) in _STREAMS and get_args(hint) else Any
        if hint in (Any, type(None), typing.NoReturn) or _is_opaque(hint):
            return None
        try:
            adapter = pydantic.TypeAdapter(hint)
            adapter.rebuild(_types_namespace=self._local_names)
            return adapter.json_schema(mode="serialization", schema_generator=_TerseSchema)
        except _NO_SCHEMA as error:
            raise PluginError(_no_schema("the return value", error)) from None

    def _arguments(
        self, parameters: list[inspect.Parameter], described: Mapping[str, str]
    ) -> "Arguments":
        # Fields get neutral names, since a parameter may be called `schema`, `copy` or `_id`.
        names = {f"toolcrib_parameter_{at}": p.name for at, p in enumerate(parameters)}
        fields: dict[str, Any] = {
            field: (self._hints[p.name], ... if p.default is _EMPTY else p.default)
            for field, p in zip(names, parameters, strict=True)
        }
        config = pydantic.ConfigDict(
            # Dataclasses and typed dicts inherit this, and their fields keep their names.
            alias_generator=lambda field: names.get(field, field),
            extra="allow" if self._open_ended else "forbid",
        )
        model = pydantic.create_model("Arguments", __config__=config, **fields)
        model.model_rebuild(_types_namespace=self._local_names)
        schema = model.model_json_schema(schema_generator=_TerseSchema)
        for field, name in names.items():
            member = schema["properties"].get(model.model_fields[field].alias or name)
            if member is not None and name in described:
                member.setdefault("description", described[name])
        return Arguments(schema, model, names)

    def _resolve(self, annotation: Any, what: str) -> Any:
        if annotation is _EMPTY:
            return Any
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        module_names = getattr(self._function, "__globals__", {})
        try:
            hints = typing.get_type_hints(
                holder, module_names, dict(self._local_names), include_extras=True
            )
        except Exception as error:
            raise PluginError(
                f"The type hint of {what} cannot be resolved: {error}. {_DEFINE_IT}"
            ) from None
        return hints["hint"]

    def _is_context(self, name: str) -> bool:
        hint = self._hints[name]
        if hint is Any:
            return name == "ctx"
        options = get_args(hint) if get_origin(hint) in (typing.Union, types.UnionType) else [hint]
        return any((get_origin(option) or option) is Context for option in options)


class Arguments:
    """Turns a call's JSON object into the keyword arguments that the hints ask for."""

    def __init__(
        self, schema: dict[str, Any], model: type[pydantic.BaseModel], names: dict[str, str]
    ) -> None:
        self.schema = schema
        self._validate = model.__pydantic_validator__.validate_python
        self._names = names

    def convert(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            # The schema has checked the JSON types. A strict model would refuse a date as text.
            valid = self._validate(given, strict=False)
        except pydantic.ValidationError as error:
            message = f"Invalid arguments: {summarise(problems_of(error))}"
            raise ToolError(message, code=ErrorCode.INVALID_ARGUMENTS) from None
        values = valid.__dict__
        named = {name: values[field] for field, name in self._names.items()}
        return valid.__pydantic_extra__ | named if valid.__pydantic_extra__ else named


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that was written, behind any decorators and `functools.partial`."""
    inner: Callable[..., Any] = inspect.unwrap(function)
    return unwrapped(inner.func) if isinstance(inner, functools.partial) else inner


def read_docstring(text: str | None) -> tuple[str, dict[str, str]]:
    """A docstring as a description and its parameters' descriptions."""
    import docstring_parser  # The gateway and the host import this module, and declare no tool.

    text = inspect.cleandoc(text or "")
    parsed = docstring_parser.parse(text)
    described = {
        p.arg_name: " ".join(p.description.split()) for p in parsed.params if p.description
    }
    if not described:
        return text, {}
    description = (parsed.description or "").strip()
    if parsed.returns and parsed.returns.description:
        description += "\n\nReturns: " + parsed.returns.description
    return description, described


def _is_opaque(hint: Any) -> bool:
    if isinstance(hint, type) and get_origin(hint) is None:
        return any(base in (Content, Output, RawJson) for base in hint.__mro__)
    return any(map(_is_opaque, get_args(hint)))


def _no_schema(what: str, error: Exception) -> str:
    if isinstance(error, pydantic.PydanticUndefinedAnnotation):
        return f"The type of {what} cannot be resolved: {error.message}. {_DEFINE_IT}"
    if isinstance(error, pydantic_core.SchemaError):
        return f"Pydantic cannot check {what}: {str(error).splitlines()[-1].strip()}."
    cause = str(error).partition(". ")[0].partition("\n")[0].rstrip(".")
    return f"The type of {what} has no JSON Schema: {cause}. Use a type that pydantic knows."
