import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._formats.json_text import JsonError
from toolcrib._formats.schema import validator_for
from toolcrib_worker._sdk.shallow_json import read_for_checking

PADDING = " " * 5000
NAMES = st.sampled_from("abc")
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)
MEMBERS = st.sampled_from(
    [{"type": "array"}, {"type": "object"}, {}, {"minItems": 1}, {"required": ["a"]}, False]
)


@given(st.dictionaries(NAMES, VALUES) | VALUES, st.dictionaries(NAMES, MEMBERS))
def test_a_skimmed_text_gets_the_verdict_of_the_whole(value, members):
    schema = json.dumps({"type": "object", "properties": {"a": {"type": "array"}} | members})
    skimmed = read_for_checking(json.dumps(value, indent=1) + PADDING, schema)
    assert validator_for(schema).problems(skimmed) == validator_for(schema).problems(value)


@pytest.mark.parametrize("rows", ["[1,]", "[01]", "[NaN]", '["\\x"]', '["\\ud800"]', "[" * 5000])
def test_broken_json_is_found_where_the_schema_does_not_look(rows):
    with pytest.raises(JsonError):
        read_for_checking(f'{{"rows":{rows}}}{PADDING}', '{"properties":{"rows":{"type":"array"}}}')
