"""Values go in through `params`, and come back unchanged."""

import asyncio
import json
from contextlib import AsyncExitStack
from datetime import UTC
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workers.toolkits.sql.postgres.calling import configured

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.sampled_from(
    ["NULL", "null", "{}", '{"a":1}', "a,b", " a ", '"', "\\", "'; --", "$1", "%s"]
)
FINITE = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | FINITE | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(TEXT, JSON, max_size=3)


def iso(moment):
    text = moment.replace(tzinfo=None).isoformat()
    return (text.rstrip("0") if "." in text else text) + ("+00:00" if moment.tzinfo else "")


SCALARS = {
    "bool": st.booleans(),
    "int8": st.integers(-(2**63), 2**63 - 1),
    "float8": FINITE | st.sampled_from(["NaN", "Infinity", "-Infinity"]),
    "numeric": st.decimals(-(10**30), 10**30, places=12).map(lambda d: f"{d or Decimal(0):f}"),
    "text": TEXT,
    "bytea": st.binary().map(lambda data: "\\x" + data.hex()),
    "uuid": st.uuids().map(str),
    "date": st.dates().map(str),
    "timestamp": st.datetimes().map(iso),
    "timestamptz": st.datetimes(timezones=st.just(UTC)).map(iso),
    "json": OBJECTS,
}


@pytest.fixture(scope="module")
def call(db):
    """One toolkit for all of Hypothesis's examples, behind a function that blocks."""
    stack = AsyncExitStack()
    with asyncio.Runner() as runner:
        pg = runner.run(stack.enter_async_context(configured(db.settings)))
        yield lambda sql, *params: runner.run(pg.value(sql, *params))
        runner.run(stack.aclose())


@pytest.mark.parametrize("kind", SCALARS)
@settings(max_examples=25)
@given(data=st.data())
def test_a_value_and_lists_of_it_come_back_unchanged(call, kind, data):
    one = SCALARS[kind] | st.none()
    value, row = data.draw(one), data.draw(st.lists(one, max_size=4))
    assert same(call(f"SELECT $1::{kind}", value), value)
    assert same(call(f"SELECT $1::{kind}[]", row), row)
    if row and kind != "json":
        assert same(call(f"SELECT $1::{kind}[]", [row, row[::-1]]), [row, row[::-1]])


def same(found, sent):
    """Equal, and in the sign of zero too. A whole float comes back without its fraction."""
    if isinstance(sent, list):
        return len(found) == len(sent) and all(map(same, found, sent))
    if isinstance(sent, dict):
        return list(found) == list(sent) and same([*found.values()], [*sent.values()])
    return repr(float(found) if isinstance(sent, float) else found) == repr(sent)


@given(OBJECTS | st.lists(JSON, max_size=3))
def test_json_comes_back_unchanged(call, value):
    def exactly(data):
        return json.loads(json.dumps(data), parse_float=Decimal)

    assert call("SELECT $1", value) == value
    assert exactly(call("SELECT $1::jsonb", value)) == exactly(value)  # jsonb spells 1e30 out.


async def test_a_number_keeps_digits_that_a_float_would_lose(pg):
    digits = ["0.12345678901234567890123", "1.10", "123456789012345678901234567890"]
    arguments = f'{{"sql": "SELECT $1 a, $2 b, $3 c", "params": [{",".join(digits)}]}}'
    result = await pg.toolkit.call("db_query", arguments)
    assert list(result.data["rows"][0].values()) == digits


async def test_a_bare_parameter_keeps_its_json_type(pg):
    values = [3, 9007199254740993, True, "7", None, [1, "a"], {"a": 1}]
    (row,) = await pg.rows("SELECT " + ", ".join(["%s"] * len(values)), *values)
    assert list(row.values()) == values


@pytest.mark.parametrize("placeholder", ["%s", "$1"])
async def test_both_styles_work_and_other_percent_signs_are_left_alone(pg, placeholder):
    assert await pg.value(f"SELECT 7 % 2 WHERE 'ab' LIKE 'a%' AND 1 = {placeholder}", 1) == 1
    assert await pg.value(f"SELECT '%s $2 100%%' || {placeholder} -- %s", "!") == "%s $2 100%%!"


async def test_percent_s_is_a_remainder_when_there_are_no_params(pg):
    assert await pg.value("SELECT 7%s FROM (SELECT 4 AS s) t") == 3


async def test_a_string_takes_the_type_that_its_place_calls_for(pg):
    assert await pg.value("SELECT date '2024-03-05' > $1 AND 5 = $2", "2024-01-01", "5") is True


async def test_a_fraction_is_not_rounded_to_meet_an_integer(pg):
    assert await pg.value("SELECT 2 = $1", 1.5) is False


async def test_a_list_matches_with_any(pg, items):
    sql = "SELECT count(*) FROM items WHERE id = ANY($1) AND name = ANY($2)"
    assert await pg.value(sql, [1, 2], ["b", "c"]) == 1
    assert await pg.value(sql, [], []) == 0


@pytest.mark.parametrize("column", ["id", "name"])
async def test_a_list_given_to_in_is_pointed_to_any(pg, items, column):
    sql = f"SELECT * FROM items WHERE {column} IN ($1)"
    assert "= ANY($1)" in (await pg.failure("db_query", sql=sql, params=[["1", "2"]])).error


async def test_one_list_fills_an_array_column_and_a_json_column(pg):
    await pg.data("db_execute", sql="CREATE TABLE both_ways (a text[], j jsonb)")
    sql = "INSERT INTO both_ways VALUES ($1, $2) RETURNING *"
    data = await pg.data("db_execute", sql=sql, params=[["x", None], ["x", None]])
    assert data["rows"] == [{"a": ["x", None], "j": ["x", None]}]


@pytest.mark.parametrize(
    ("sql", "params", "complaint"),
    [
        ("SELECT $1, $2", [1], "placeholders for 2 and params holds 1"),
        ("SELECT '%s'", [1], "outside quotes"),
        ("SELECT $1", ["a\0b"], "Parameter 1 holds a NUL"),
        ("SELECT $1::text[]", [["a\0b"]], "Parameter 1 holds a NUL"),
        ("SELECT 1\0 WHERE false", None, "The SQL holds a NUL"),
        ("SELECT $1::int", [{"a": 1}], "Parameter 1 is an object"),
        ("SELECT $1", [0] * 65_536, "65535 params at most"),
        (" ; -- nothing", None, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_input_is_named(pg, sql, params, complaint):
    result = await pg.failure("db_query", sql=sql, params=params)
    assert result.error_code == "INVALID_ARGUMENTS"
    assert complaint in result.error


async def test_a_parameter_larger_than_the_sockets_buffers_arrives(pg):
    assert await pg.value("SELECT length($1::text)", "x" * 12_000_000) == 12_000_000
