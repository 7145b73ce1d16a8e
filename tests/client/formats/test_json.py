import copy
import datetime
import enum
import json
import pickle
import uuid
from decimal import Decimal
from types import MappingProxyType

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.client.strategies import almost_json, number_texts, scalars, texts, values
from toolcrib._formats.json_text import (
    JsonError,
    canonical,
    check_count,
    dumps,
    loads,
    parse,
    parse_object,
)
from toolcrib._protocol.limits import MAX_DEPTH


class Colour(enum.Enum):
    RED = "red"


@given(values)
def test_what_is_written_reads_back_with_the_same_types(value):
    text = dumps(value)
    for read in (json.loads, loads, parse):
        assert json.dumps(read(text)) == json.dumps(value)


@given(number_texts)
def test_a_number_keeps_its_digits(number):
    text = f"[{number},null]"
    assert dumps(parse(text)) == dumps(loads(text)) == canonical(parse(text)) == text
    assert parse(number, decimals=True) == Decimal(number)


@given(almost_json)
def test_text_is_refused_or_read_as_the_standard_library_reads_it(text):
    try:
        value = parse(text)
    except JsonError:
        return
    assert value == json.loads(text)
    assert parse(dumps(value)) == value


@given(st.dictionaries(texts, scalars, max_size=6))
def test_the_canonical_form_ignores_order_and_spacing(members):
    backwards = json.dumps({"in": dict(reversed(members.items()))}, indent=2)
    assert canonical(parse(backwards)) == canonical({"in": members})
    assert json.loads(canonical(members)) == members


def test_the_canonical_form_tells_one_from_one_point_zero():
    assert len({canonical(parse(text)) for text in ("1", "1.0", "1.00", "true", '"1"')}) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "\\u0061": 2}', 'the key "a" appears twice'),
        ("[NaN]", "NaN is not JSON"),
        ("[-Infinity]", "-Infinity is not JSON"),
        ('{"a": 1,\n "b" 2}', "line 2, column 6"),
        ('{"a": "b', "Unterminated string starting at line 1, column 7"),
        ("[1,\n]", "remove the trailing comma"),
        ("// note\n{}", "remove the comment"),
        ("{'a': 1}", "double quotes"),
        ("```json\n{}\n```", "remove the Markdown fence"),
        ('["\\ud83d"]', "half of a surrogate pair"),
        pytest.param("1" * 4301, "more than 4300 digits", id="long"),
        pytest.param("[" * 100_000, "nested more than 100 levels", id="deep"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(JsonError, match=cause):
        parse(text)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_is_allowed_up_to_the_limit(opening, closing):
    assert parse(opening * MAX_DEPTH + '"[{"' + closing * MAX_DEPTH)
    with pytest.raises(JsonError, match="nested"):
        parse(opening * (MAX_DEPTH + 1) + "1" + closing * (MAX_DEPTH + 1))


def test_a_whole_surrogate_pair_is_one_character():
    assert parse('"\\ud83d\\ude00"') == "\N{GRINNING FACE}"


def test_a_huge_exponent_never_reaches_exact_arithmetic():
    with pytest.raises(JsonError, match="digits"):
        parse("1e999999999", decimals=True)


def test_a_trusted_integer_may_be_of_any_length():
    assert dumps(loads("9" * 5000)) == "9" * 5000


def test_arguments_are_an_object_or_nothing():
    assert parse_object("") == parse_object(" \n") == {}
    with pytest.raises(JsonError, match="must be an object"):
        parse_object("[1]")


def test_a_copied_number_keeps_its_digits():
    value = loads("[1.10]")
    assert dumps(copy.deepcopy(value)) == dumps(pickle.loads(pickle.dumps(value))) == "[1.10]"


@pytest.mark.parametrize("beside", [1, 2**70], ids=["quick way", "slow way"])
@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("1.10"), "1.10"),
        (datetime.date(2024, 3, 5), '"2024-03-05"'),
        (uuid.UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        (Colour.RED, '"red"'),
        ((1, 2), "[1,2]"),
        ({1: "a"}, '{"1":"a"}'),
        (MappingProxyType({"a": 1}), '{"a":1}'),
    ],
)
def test_common_python_values_are_written(value, text, beside):
    assert dumps([value, beside]) == f"[{text},{beside}]"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"a": [float("nan")]}, "NaN is not JSON"),
        (Decimal("Infinity"), "Infinity is not JSON"),
        (Decimal("sNaN"), "NaN is not JSON"),
        (b"x", "type bytes"),
        (["\ud800"], "surrogate"),
        ({1: "a", "1": "b"}, 'the key "1" appears twice'),
    ],
)
def test_a_value_that_json_cannot_hold_is_refused(value, cause):
    with pytest.raises(JsonError, match=cause):
        dumps(value)


def test_a_list_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(JsonError, match="contains itself"):
        dumps(loop)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ('{"a": [1.5, true, {}], "b": null}', 8),
        (r'["a, [b] {c} \" , ", "\\", ""]', 4),
        ("[[], [], [[]]]", 5),
    ],
)
def test_keys_and_values_are_counted_without_what_strings_hold(text, count):
    assert check_count(text, count) == text
    with pytest.raises(JsonError, match="keys and values"):
        check_count(text, count - 1)
