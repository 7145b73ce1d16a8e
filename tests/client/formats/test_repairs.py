import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._formats import json_text
from toolcrib._formats.schema import validator_for
from toolcrib._schemas.repairs import check

ROW = {"type": "object", "properties": {"n": {"type": "integer"}, "note": {"type": "string"}}}
SCHEMA = json.dumps(
    {
        "type": "object",
        "required": ["id"],
        "$defs": {"row": ROW},
        "properties": {
            "id": {"type": "integer"},
            "filter": {"type": "string"},
            "cleared": {"type": ["string", "null"]},
            "price": {"type": "number"},
            "on": {"type": "boolean"},
            "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
            "either": {"anyOf": [{"type": "array"}, {}]},
        },
    }
)


def checked(text, **options):
    return check(text, json_text.parse(text, decimals=True), SCHEMA, **options)


@pytest.mark.parametrize(
    ("given_text", "runs"),
    [
        ('{"id":1,"filter":null,"cleared":null}', '{"id":1,"cleared":null}'),
        ('{"id":7.0,"price":7.0}', '{"id":7,"price":7.0}'),
        ('{"id":9007199254740993.0}', '{"id":9007199254740993}'),
        ('{"id":1e3}', '{"id":1000}'),
        ('{"id":1,"rows":"[{\\"n\\":2.0}]"}', '{"id":1,"rows":[{"n":2}]}'),
        (
            '{"id":1,"filter":"[1]","either":"[1]","on":null}',
            '{"id":1,"filter":"[1]","either":"[1]"}',
        ),
        ('{"id":1,"price":0.10,"on":null}', '{"id":1,"price":0.10}'),
    ],
)
def test_a_slip_whose_meaning_is_certain_is_repaired(given_text, runs):
    assert checked(given_text) == (runs, [])


@pytest.mark.parametrize(
    "text",
    [
        '{"id":1,"rows":[{"n":2,"note":null}]}',
        '{"id":null}',
        '{"id":7.5}',
        '{"id":"7"}',
        '{"id":1,"rows":"[1"}',
        '{"id":1,"rows":"{}"}',
    ],
)
def test_anything_else_is_refused_as_it_was_sent(text):
    runs, problems = checked(text)
    assert (runs, len(problems)) == (text, 1)


def test_over_mcp_a_string_may_hold_a_number_or_a_boolean_too():
    text = '{"id":"7","price":"1.10","on":"true","filter":"7"}'
    assert checked(text, scalars=True) == ('{"id":7,"price":1.10,"on":true,"filter":"7"}', [])
    assert checked('{"id":"007"}', scalars=True)[1]


SCALARS = st.none() | st.booleans() | st.integers() | st.sampled_from(["a", "[]", "{}", "1", 1.5])
NAMES = st.sampled_from([*json.loads(SCHEMA)["properties"], "n", "note", "other"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner), max_leaves=5
)


@given(st.dictionaries(NAMES, VALUES, max_size=3))
def test_what_is_valid_never_changes_and_a_second_repair_adds_nothing(members):
    text = json.dumps({"id": 1} | members)
    runs, _ = checked(text, scalars=True)
    assert runs == text or validator_for(SCHEMA).problems(json.loads(text))
    assert checked(runs, scalars=True)[0] == runs
