import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib import ToolDefinition
from toolcrib_worker import to_json
from toolcrib_worker.toolkits.code._signatures import signature
from toolcrib_worker.toolkits.code._values import from_script, to_script

WORDS = ["type", "properties", "items", "anyOf", "allOf", "$ref", "enum", "required", "default"]
LEAVES = st.none() | st.booleans() | st.integers()
SCHEMAS = st.recursive(
    LEAVES | st.sampled_from(["#", "#/items", "object", "array", "string"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
)


def head(schema, path="a.b", output=None):
    texts = {
        "input_schema_json": json.dumps(schema),
        "output_schema_json": json.dumps(output or {}),
    }
    return signature(ToolDefinition(name="b", path=path, **texts)).partition(":\n")[0]


def test_types_and_defaults():
    row = {
        "type": "object",
        "properties": {"id": {"type": ["integer", "null"]}},
        "required": ["id"],
    }
    schema = {
        "properties": {
            "rows": {"items": {"$ref": "#/$defs/r"}, "type": "array"},
            "how": {"enum": ["a", None], "default": "a"},
        },
        "required": ["rows"],
        "$defs": {"r": row},
    }
    assert head(schema, output=row) == (
        'async def tools.a.b(*, rows: list[{"id": int | None}], how: Literal["a", None] = "a")'
        ' -> {"id": int | None}'
    )


@pytest.mark.parametrize(("path", "name"), [("a.import", "x"), ("a.b", "ids[]"), ("a.b", "from")])
def test_a_name_that_python_refuses_goes_through_call_tool(path, name):
    assert head({"properties": {name: {}}}, path).startswith(
        f'async def call_tool("{path}", {{"{name}": NotRequired[Any]}})'
    )


@given(st.dictionaries(st.sampled_from(WORDS), SCHEMAS))
def test_any_schema_has_a_signature(schema):
    assert head(schema, output=schema).startswith("async def ")


@given(st.lists(LEAVES | st.text() | st.decimals(allow_nan=False, allow_infinity=False)))
def test_values_pass_through_a_script_unchanged(values):
    text = f"[{','.join(str(v) if isinstance(v, Decimal) else json.dumps(v) for v in values)}]"
    assert json.loads(to_json(from_script(to_script(text))), parse_float=Decimal) == values
