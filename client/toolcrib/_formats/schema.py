"""Checking values against JSON Schemas, with messages that name the field and never its value."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NoReturn

import jsonschema_rs

from toolcrib._formats import json_text
from toolcrib._formats.schema_cost import is_explainable
from toolcrib._formats.suggest import did_you_mean
from toolcrib._protocol.models import Problem

_MAX_PROBLEMS = 10
_MAX_MESSAGE_CHARS = 500
_MASK = "the value"

_CHECKS_TO_LIST_ALL = 2000
"""In a larger value, only the first error is found."""
_CHECKS_WITH_UNIONS = 50_000
"""Even the first error of a union holds every error of every branch."""

NUMBER_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_DECIMAL_BOUNDS = "x-decimal-bounds"

_ONE_SCHEMA = (
    *("additionalItems", "additionalProperties", "contains", "else", "if", "items", "not"),
    *("propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"),
)
_SCHEMA_LISTS = ("allOf", "anyOf", "items", "oneOf", "prefixItems")
_SCHEMA_MAPS = ("$defs", "definitions", "dependentSchemas", "patternProperties", "properties")


class SchemaError(ValueError):
    """A schema that cannot be used."""


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """A schema and every schema inside it.

    It goes by where keywords hold schemas, so a property called `title` or `type` is never taken
    for the keyword. The caller may change each schema before its children are visited.
    """
    pending = [schema]
    while pending:
        node = pending.pop()
        if not isinstance(node, dict):
            continue
        yield node
        for keyword, value in node.items():
            if isinstance(value, list) and keyword in _SCHEMA_LISTS:
                pending.extend(value)
            elif isinstance(value, dict) and keyword in _SCHEMA_MAPS:
                pending.extend(value.values())
            elif keyword in _ONE_SCHEMA:
                pending.append(value)


def field_name(path: Iterable[str | int]) -> str:
    """`["rows", 0, "id"]` as `rows[0].id`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return "".join(steps).removeprefix(".")


def summarise(problems: Sequence[Problem]) -> str:
    """Problems as one or more sentences."""
    lines = [str(problem) for problem in problems]
    return " ".join(line if line.endswith((".", "?")) else line + "." for line in lines)


class Validator:
    """A compiled schema. Get one from `validator_for`."""

    def __init__(self, schema_json: str) -> None:
        try:
            self._schema = json_text.parse(schema_json, decimals=True)
            if not isinstance(self._schema, dict):
                raise SchemaError("it must be a JSON object")
            _accept_draft_4_bounds(self._schema)
            _bound_decimal_strings(self._schema)
            self.backtracks = False
            """Whether a pattern needs the engine whose time a string's length does not bound."""
            try:
                self._compiled = _compile(self._schema, jsonschema_rs.RegexOptions())
            except ValueError:
                self.backtracks = True
                self._compiled = _compile(self._schema, jsonschema_rs.FancyRegexOptions())
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise SchemaError(str(error).partition("\n")[0][:_MAX_MESSAGE_CHARS]) from None

    @cached_property
    def _has_unions(self) -> bool:
        text = json_text.dumps(self._schema)
        return '"anyOf"' in text or '"oneOf"' in text

    def problems(self, value: Any) -> list[Problem]:
        """What is wrong with `value`, whose fractions are plain floats or `Decimal`."""
        if self._compiled.is_valid(value):
            return []
        if self._has_unions and not is_explainable(self._schema, value, _CHECKS_WITH_UNIONS):
            return [Problem("", "The value does not match the schema. Send less, to see where")]
        found = (problem for error in self._errors(value) for problem in self._explain(error))
        return list(islice(found, _MAX_PROBLEMS))

    def _errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        if is_explainable(self._schema, value, _CHECKS_TO_LIST_ALL):
            yield from self._compiled.iter_errors(value)
            return
        try:
            self._compiled.validate(value)
        except jsonschema_rs.ValidationError as first:
            yield first

    def _explain(self, error: jsonschema_rs.ValidationError) -> Iterator[Problem]:
        kind, path = error.kind, error.instance_path
        if isinstance(kind, jsonschema_rs.ValidationErrorKind.Required):
            yield Problem(field_name([*path, kind.property]), "is required")
        elif isinstance(kind, jsonschema_rs.ValidationErrorKind.AdditionalProperties):
            known = self._properties_at(error.schema_path[:-1])
            for name in kind.unexpected:
                yield Problem(field_name([*path, name]), not_expected(name, known))
        elif isinstance(kind, jsonschema_rs.ValidationErrorKind.AnyOf):
            # An optional value has two branches; the one that got further explains it best.
            reasons = [
                [problem for inner in branch[:_MAX_PROBLEMS] for problem in self._explain(inner)]
                for branch in kind.context
            ]
            yield from _best_of(reasons, field_name(path))
        else:
            yield Problem(field_name(path), _message(error)[:_MAX_MESSAGE_CHARS])

    def _properties_at(self, schema_path: Sequence[str | int]) -> list[str]:
        node = self._schema
        try:
            for step in schema_path:
                node = node[int(step) if isinstance(node, list) else step]
            return list(node.get("properties", ()))
        except (LookupError, TypeError, ValueError, AttributeError):
            return []


def _compile(
    schema: dict[str, Any], engine: jsonschema_rs.RegexOptions | jsonschema_rs.FancyRegexOptions
) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema,
        retriever=_fetch_nothing,
        mask=_MASK,
        keywords={_DECIMAL_BOUNDS: _DecimalBounds},
        pattern_options=engine,
    )


@lru_cache(maxsize=4096)
def validator_for(schema_json: str) -> Validator:
    """The compiled form of a schema. Raises `SchemaError`."""
    return Validator(schema_json)


def not_expected(name: str, known: Sequence[str]) -> str:
    """The message for an unknown key."""
    hint = did_you_mean(name, known) or (f" Known: {', '.join(known[:30])}." if known else "")
    return f"is not expected.{hint}"


_WRONG_TYPE = "must be of type "


def _message(error: jsonschema_rs.ValidationError) -> str:
    kind = error.kind
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.Type):
        return _WRONG_TYPE + " or ".join(kind.types)
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.Enum):
        return "must be one of " + ", ".join(json_text.dumps(option) for option in kind.options)
    return error.message.removeprefix(_MASK + " ")


def _best_of(reasons: list[list[Problem]], field: str) -> list[Problem]:
    def is_wrong_type(problem: Problem) -> bool:
        return problem.field == field and problem.message.startswith(_WRONG_TYPE)

    if right_type := [branch for branch in reasons if not any(map(is_wrong_type, branch))]:
        return min(right_type, key=len)
    types = (
        problem.message.removeprefix(_WRONG_TYPE)
        for branch in reasons
        for problem in branch
        if is_wrong_type(problem)
    )
    return [Problem(field, _WRONG_TYPE + " or ".join(dict.fromkeys(types)))]


def _accept_draft_4_bounds(schema: dict[str, Any]) -> None:
    """Rewrite `exclusiveMinimum: true`, which schemas that name no draft often still carry."""
    if "draft-04" in str(schema.get("$schema")):
        return
    for node in subschemas(schema):
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
                node[exclusive] = node.pop(bound)


def _bound_decimal_strings(schema: dict[str, Any]) -> None:
    """JSON Schema applies bounds to numbers alone. We apply them to a decimal in a string too."""
    for node in subschemas(schema):
        node.pop(_DECIMAL_BOUNDS, None)
        if node.get("format") == "decimal" and any(bound in node for bound in NUMBER_BOUNDS):
            node[_DECIMAL_BOUNDS] = {key: node[key] for key in NUMBER_BOUNDS if key in node}


class _DecimalBounds:
    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[Any]) -> None:
        self._bounds = jsonschema_rs.Draft202012Validator(value, mask=_MASK)

    def validate(self, instance: Any) -> None:
        if not isinstance(instance, str):
            return
        try:
            self._bounds.validate(json_text.read_decimal(instance))
        except json_text.JsonError:
            raise ValueError('must be a decimal number, such as "12.50"') from None
        except jsonschema_rs.ValidationError as error:
            raise ValueError(_message(error)) from None


def _fetch_nothing(uri: str) -> NoReturn:
    raise SchemaError(f"it refers to {uri}, and references to other documents are not followed")
