from decimal import Decimal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._formats.shape import Shape

typed_numbers = st.text("0123456789+-._e ", max_size=6)


def test_references_and_alternatives_are_merged():
    shape = Shape(
        {
            "properties": {"tls": {"anyOf": [{"$ref": "#/$defs/a~1b"}, {"type": "null"}]}},
            "$defs": {"a/b": {"type": "object", "properties": {"level": {"enum": [1, "max"]}}}},
        }
    )
    assert shape.member("tls").types == {"object", "null"}
    assert shape.member("tls").member("level").types == {"integer", "string"}
    assert shape.member("other").types == set()


def test_a_schema_that_refers_to_itself_ends():
    shape = Shape({"anyOf": [{"$ref": "#"}, {"type": "array", "items": {"$ref": "#"}}]})
    assert shape.items.items.types == {"array"}


def test_an_undeclared_member_has_the_shape_of_additional_properties():
    assert Shape({"additionalProperties": {"type": "integer"}}).member("any").types == {"integer"}


@pytest.mark.parametrize(
    ("key", "name"),
    [("SSL-Mode", "ssl_mode"), ("SSLMODE", "ssl_mode"), ("ID", "ID"), ("id", "id"), ("x", "x")],
)
def test_a_key_takes_its_declared_spelling(key, name):
    shape = Shape({"properties": {"ssl_mode": {"x-aliases": ["sslmode"]}, "id": {}, "ID": {}}})
    assert shape.spelling(key) == name


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("integer", " 5432 ", 5432),
        ("integer", "1_000", 1000),
        ("integer", "5.0", 5),
        ("integer", "5.5", "5.5"),
        ("integer", "1,000", "1,000"),
        ("number", ".5", Decimal("0.5")),
        ("number", "nan", "nan"),
        ("boolean", "Yes", True),
        ("boolean", 0, False),
        ("boolean", "maybe", "maybe"),
        (["integer", "string"], "007", "007"),
    ],
)
def test_a_scalar_becomes_the_type_that_is_wanted(kind, value, expected):
    assert repr(Shape({"type": kind}).coerce(value)) == repr(expected)


@pytest.mark.parametrize(("kind", "annotation"), [("integer", int), ("number", float)])
@given(text=typed_numbers)
def test_text_that_becomes_a_number_is_the_number_that_a_worker_reads(kind, annotation, text):
    value = Shape({"type": kind}).coerce(text)
    if value != text:
        assert annotation(value) == pydantic.TypeAdapter(annotation).validate_python(text)


def test_a_member_of_a_dict_whose_keys_have_a_pattern_has_the_values_shape():
    assert (
        Shape({"patternProperties": {"^[A-Z]+$": {"writeOnly": True}}}).member("A").get("writeOnly")
    )
