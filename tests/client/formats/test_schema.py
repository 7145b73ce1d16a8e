import json

import pytest
from hypothesis import given

from tests.client.strategies import values
from toolcrib import Problem
from toolcrib._formats import json_text
from toolcrib._formats.schema import SchemaError, subschemas, summarise, validator_for

ORDER = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": 1},
        "state": {"enum": ["open", "paid"]},
        "note": {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
    },
    "required": ["id"],
    "additionalProperties": False,
    "$defs": {
        "Line": {"properties": {"count": {"type": "integer"}}, "additionalProperties": False}
    },
}


def problems(schema, value):
    parsed = json_text.parse(json_text.dumps(value), decimals=True)
    return [str(problem) for problem in validator_for(json.dumps(schema)).problems(parsed)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({}, "id: is required"),
        ({"id": "1"}, "id: must be of type integer"),
        ({"id": 0}, "id: is less than the minimum of 1"),
        ({"id": 1, "state": "x"}, 'state: must be one of "open", "paid"'),
        ({"id": 1, "note": 5}, "note: must be of type string or null"),
        ({"id": 1, "note": "long"}, "note: is longer than 3 characters"),
        ({"id": 1, "stat": 1}, 'stat: is not expected. Did you mean "state"?'),
        ({"id": 1, "zzz": 1}, "zzz: is not expected. Known: id, state, note, lines."),
        ({"id": 1, "lines": [{}, {"count": 1.5}]}, "lines[1].count: must be of type integer"),
        (
            {"id": 1, "lines": [{"cont": 1}]},
            'lines[0].cont: is not expected. Did you mean "count"?',
        ),
    ],
)
def test_a_problem_names_the_field_and_the_rule(value, expected):
    assert problems(ORDER, value) == [expected]


def test_an_argument_for_a_tool_that_takes_none_is_named():
    assert problems({"properties": {}, "additionalProperties": False}, {"a": 1}) == [
        "a: is not expected."
    ]


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "integer"},
        {"enum": ["a"]},
        {"const": "a"},
        {"pattern": "^a$"},
        {"maxLength": 1},
        {"not": {}},
        {"oneOf": [{"type": "null"}, {"type": "integer"}]},
        {"anyOf": [{"maxLength": 1}, {"type": "integer"}]},
        False,
    ],
)
def test_a_problem_never_repeats_the_value(rule):
    [problem] = problems({"properties": {"token": rule}}, {"token": "hunter2"})
    assert problem.startswith("token: ")
    assert "hunter2" not in problem


@given(values)
def test_any_value_is_valid_or_has_a_problem_under_its_field(value):
    found = problems(ORDER, {"id": 1, "note": value})
    valid = value is None or (isinstance(value, str) and len(value) <= 3)
    assert [problem.partition(":")[0] for problem in found] == ([] if valid else ["note"])


def test_problems_are_limited_to_ten():
    assert len(problems({"items": {"type": "string"}}, list(range(1000)))) == 10


def test_numbers_are_compared_exactly():
    assert problems({"maximum": 2**53}, 2**53 + 1)
    assert problems({"multipleOf": 0.01}, 19.99) == []


def test_unicode_classes_work_in_a_pattern():
    assert problems({"pattern": r"^\p{Lu}+$"}, "ÉA") == []
    assert problems({"pattern": r"^\p{Lu}+$"}, "éa")


@pytest.mark.parametrize("draft", [{}, {"$schema": "http://json-schema.org/draft-04/schema#"}])
def test_a_boolean_exclusive_minimum_is_honoured(draft):
    schema = draft | {"properties": {"n": {"minimum": 1, "exclusiveMinimum": True}}}
    assert problems(schema, {"n": 1})
    assert problems(schema, {"n": 2}) == []


@pytest.mark.parametrize("text", ["{", "[]", '{"type": "text"}', '{"$ref": "#/$defs/none"}'])
def test_a_broken_schema_is_refused(text):
    with pytest.raises(SchemaError):
        validator_for(text)


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    (other := tmp_path / "other.json").write_text("{}")
    with pytest.raises(SchemaError, match="not followed"):
        validator_for(json.dumps({"$ref": other.as_uri()}))


def test_a_property_named_like_a_keyword_is_not_taken_for_one():
    inner = {"type": "string"}
    schema = {"properties": {"items": inner}, "default": {"items": {"no": "schema"}}}
    assert list(subschemas(schema)) == [schema, inner]


def test_a_summary_is_made_of_sentences():
    found = [Problem("a", "is required"), Problem("", "Did you mean b?")]
    assert summarise(found) == "a: is required. Did you mean b?"


def test_a_mismatch_deep_in_a_recursive_union_is_reported_without_every_branch():
    branch = {"type": "object", "properties": {"a": {"$ref": "#/$defs/n"}}}
    schema = {"$ref": "#/$defs/n", "$defs": {"n": {"anyOf": [branch, branch | {"title": "b"}]}}}
    validator, value = validator_for(json.dumps(schema)), {"a": {"a": 1}}
    assert [problem.field for problem in validator.problems(value)] == ["a.a"]
    for _ in range(60):
        value = {"a": value}
    assert "does not match the schema" in str(*validator.problems(value))
