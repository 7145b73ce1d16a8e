"""Schemas from hints, and the arguments that they let through."""

import enum
import math
import typing
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Generic, Literal, NotRequired, TypeVar

import pytest
import typing_extensions
from pydantic import BaseModel, ConfigDict, Field

from tests.workers.sdk.calling import call, data_of, spec_of
from toolcrib._formats.schema import validator_for
from toolcrib_worker import PluginError

T = TypeVar("T")


class Model(BaseModel):
    title: str
    price: Decimal = Decimal(0)


@dataclass
class Record:
    title: str
    price: Decimal = Decimal(0)


class Standard(typing.TypedDict):
    title: str
    price: NotRequired[Decimal]


class Backported(typing_extensions.TypedDict):
    title: str
    price: NotRequired[Decimal]


class Tree(Standard, total=False):
    """An item and its parts."""

    parts: list["Tree"]


class Page(typing.TypedDict, Generic[T]):
    items: list[T]


class Colour(enum.Enum):
    RED = "red"


def identity(hint):
    def tool(value):
        tool.received = value
        return value

    tool.__annotations__ = {"value": hint, "return": hint}
    return tool


@pytest.mark.parametrize("record", [Model, Record, Standard, Backported])
async def test_a_record_type_gives_both_schemas_and_arrives_as_itself(record):
    tool = identity(record)
    given = '{"value": {"title": "Tea", "price": 0.10000000000000000001}}'
    assert await data_of(tool, given) == {"title": "Tea", "price": "0.10000000000000000001"}
    assert tool.received == record(title="Tea", price=Decimal("0.10000000000000000001"))
    assert tool.spec.output_schema["required"] == ["title"]
    assert (await call(tool, {"value": {}})).error == "value.title: is required."


async def test_a_typed_dict_may_inherit_recur_and_be_generic():
    tool = identity(Page[Tree])
    page = {"items": [{"title": "a", "parts": [{"title": "b"}]}]}
    assert await data_of(tool, {"value": page}) == page
    assert tool.spec.input_schema["$defs"]["Tree"]["description"] == "An item and its parts."
    refused = await call(tool, {"value": {"items": [{"title": "a", "parts": [{}]}]}})
    assert refused.error == "value.items[0].parts[0].title: is required."


async def test_a_typed_dict_works_inside_a_model_and_a_dataclass():
    @dataclass
    class Line:
        item: Standard

    class Order(BaseModel):
        gift: Standard
        line: Line

    order = {"gift": {"title": "a"}, "line": {"item": {"title": "b"}}}
    assert await data_of(identity(Order), {"value": order}) == order


@pytest.mark.parametrize(
    ("hint", "good", "arrives", "bad"),
    [
        (Literal["a", "b"], "a", "a", "c"),
        (Colour, "red", Colour.RED, "blue"),
        (Annotated[int, Field(ge=1)], 1, 1, 0),
        (Decimal, "19.90", Decimal("19.90"), "cheap"),
        (datetime, "2024-02-29T00:00:00+00:00", datetime(2024, 2, 29, tzinfo=UTC), "2023-02-29"),
        (set[int], [1], {1}, ["1"]),
        (int | str, "3", "3", None),
        (str | None, '{"a":1}', '{"a":1}', {"a": 1}),
        (Annotated[str, Field(pattern=r"^\p{Lu}+$")], "ÉA", "ÉA", "éa"),
    ],
)
async def test_a_hint_converts_what_fits_and_refuses_the_rest(hint, good, arrives, bad):
    tool = identity(hint)
    assert await data_of(tool, {"value": good}) == good
    assert (tool.received, type(tool.received)) == (arrives, type(arrives))
    refused = await call(tool, {"value": bad})
    assert refused.error_code == "INVALID_ARGUMENTS"
    assert "value" in refused.error


async def test_a_strict_model_takes_the_json_form_of_its_types():
    class Strict(BaseModel):
        model_config = ConfigDict(strict=True)
        at: datetime
        pair: tuple[int, int]

    good = {"at": "2024-01-01T00:00:00Z", "pair": [1, 2]}
    assert await data_of(identity(Strict), {"value": good}) == good
    assert not (await call(identity(Strict), {"value": good | {"pair": ["1", 2]}})).success


@pytest.mark.parametrize("options", [{}, {"input_schema": {"type": "object"}}])
async def test_integers_arrive_and_return_exactly(options):
    def tool(n: int, id: int) -> dict[str, int]:
        return {"n": n, "id": id}

    text = '{"n":3,"id":9007199254740993}'
    assert (await call(tool, text, **options)).data_json == text


async def test_parameters_named_like_keywords_survive():
    def tool(title: str, type: str, schema: str, copy: str, item: Model, default: str = "d"):
        return [title, type, schema, copy, item.title, default]

    names = ["title", "type", "schema", "copy"]
    schema = spec_of(tool).input_schema
    assert list(schema["properties"]) == [*names, "item", "default"]
    assert "title" in schema["$defs"]["Model"]["properties"]
    given = {name: name for name in names} | {"item": {"title": "inner"}}
    assert await data_of(tool, given) == [*names, "inner", "d"]


async def test_a_given_schema_replaces_the_hints_and_may_have_draft_4_bounds():
    members = {
        "n": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "code": {"type": "string", "pattern": r"^\p{Lu}+$"},
    }
    options = {"input_schema": {"type": "object", "properties": members}}

    def tool(**given):
        return given

    assert spec_of(tool, **options).input_schema == options["input_schema"]
    assert await data_of(tool, {"n": 1, "code": "É"}, **options) == {"n": 1, "code": "É"}
    for bad in ({"n": 0}, {"code": "é"}):
        assert (await call(tool, bad, **options)).error_code == "INVALID_ARGUMENTS"


def test_descriptions_come_from_the_docstring_or_the_field():
    def tool(query: str, limit: Annotated[int, Field(description="At most.")] = 20):
        """Find notes.

        Args:
            query: Words to
                look for.
        """

    spec = spec_of(tool)
    assert spec.description == "Find notes."
    assert [(p.name, p.description, p.required, p.default) for p in spec.input_parameters] == [
        ("query", "Words to look for.", True, None),
        ("limit", "At most.", False, 20),
    ]


async def test_a_default_that_json_cannot_say_still_applies():
    def tool(most: float = math.inf):
        return most == math.inf

    assert await data_of(tool) is True


async def test_an_unknown_argument_gets_a_suggestion():
    assert 'Did you mean "value"' in (await call(identity(int), {"value": 1, "valeu": 1})).error


@pytest.mark.parametrize(
    ("hint", "cause"),
    [
        (Callable[[], None], 'The type of "value" has no JSON Schema'),
        (type("Opaque", (), {}), 'The type of "value" has no JSON Schema'),
        (Annotated[str, Field(pattern="^(?!x)")], 'cannot check "value".*look-ahead'),
    ],
)
def test_a_type_without_a_schema_fails_at_load_naming_the_parameter(hint, cause):
    with pytest.raises(PluginError, match=f'Tool "tool": .*{cause}'):
        spec_of(identity(hint))


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "object", "required": 3}, "input schema is not valid"),
        ({"type": "string"}, "Arguments are named"),
        (Model, "takes a JSON Schema"),
    ],
)
def test_a_bad_given_schema_fails_at_load(schema, cause):
    with pytest.raises(PluginError, match=cause):
        spec_of(identity(int), input_schema=schema)


@pytest.mark.parametrize(
    ("amount", "problem"),
    [
        ("99.50", None),
        (" 1e2 ", None),
        ("9999", "greater than the maximum"),
        ("9_999", "greater than the maximum"),
        (9999, "greater than the maximum"),
        ("0", "less than or equal to"),
        ("0.001", "multiple"),
        ("Infinity", "decimal number"),
        ("1e999999999", "decimal number"),
    ],
)
def test_the_bounds_of_a_decimal_hold_in_its_schema_for_a_string_too(amount, problem):
    def refund(amount: Annotated[Decimal | None, Field(gt=0, le=100, multiple_of=0.01)]) -> None:
        """Pay back."""

    found = validator_for(spec_of(refund).input_schema_json).problems({"amount": amount})
    assert [problem in each.message for each in found] == ([True] if problem else [])
