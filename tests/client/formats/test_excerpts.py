import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.client.strategies import values
from toolcrib._formats import json_text
from toolcrib._formats.excerpts import excerpt

COLUMNS = [{"name": "id", "type": "integer"}, {"name": "title", "type": "text"}]


def query(rows):
    return {"rows": rows, "row_count": len(rows), "truncated": False, "columns": COLUMNS}


def films(count):
    return [{"id": n, "title": f"Film {n}"} for n in range(count)]


def test_rows_are_a_table_with_exact_values():
    data = '{"rows":[{"a":1.10,"b":9007199254740993},{"a":1e400,"b":null}]}'
    shown = excerpt(data, [], 1000, twice=True)
    assert shown.data_text == '{"columns":["a","b"],"rows":[[1.10,9007199254740993],[1e400,null]]}'
    assert (shown.data_json, shown.note) == (data, "")


@given(st.integers(1000, 9000), st.booleans())
def test_a_cut_keeps_whole_rows_fills_the_budget_and_says_what_it_left(budget, twice):
    shown = excerpt(json.dumps(query(films(1000))), [], budget, twice=twice)
    data, table = json.loads(shown.data_json), json.loads(shown.data_text)
    count = data["row_count"]
    assert data == query(films(count)) | {"truncated": True}
    assert table["rows"] == [list(film.values()) for film in films(count)]
    assert f"the first {count} of 1,000 rows" in shown.note
    size = len(shown.data_text) + twice * len(shown.data_json) + len(shown.note)
    assert budget * 0.6 < size <= budget


def test_a_row_that_is_too_large_is_left_out_whole():
    shown = excerpt(json.dumps(query([{"id": 1, "title": "x" * 5000}])), [], 1000, twice=False)
    assert json.loads(shown.data_json)["rows"] == [] and "first 0 of 1 rows" in shown.note


def test_a_streams_chunks_are_one_table():
    chunks = [{"rows": films(600)[n : n + 100]} for n in range(0, 600, 100)]
    shown = excerpt(json.dumps(chunks), [], 4000, twice=False)
    rows = json.loads(shown.data_text)["rows"]
    assert 100 < len(rows) < 600 and rows == [list(film.values()) for film in films(len(rows))]


def test_a_short_text_survives_beside_a_long_one():
    shown = excerpt("", ["Error: no.", "line\n" * 1000], 1000, twice=False)
    assert shown.texts[0] == "Error: no." and shown.texts[1].endswith("line\n")


def nested(depth):
    return {f"k{n}": nested(depth - 1) for n in range(8)} if depth else "leaf"


@pytest.mark.parametrize(
    "data",
    [
        nested(5),
        "\x01" * 100_000,
        "7" * 100_000,
        ["x" * 100_000, "y"],
        {"data": [{"page": {"items": list(range(30_000))}}]},
        {f"k{n}": "a few words " * 4 for n in range(700)},
    ],
    ids=["nested", "escapes", "digits", "one long item", "a deep list", "many members"],
)
def test_any_shape_uses_the_budget_and_keeps_to_it(data):
    shown = excerpt(json.dumps(data), [], 40_000, twice=True)
    assert 20_000 < len(shown.data_text) + len(shown.data_json) + len(shown.note) <= 40_000


def test_many_short_members_are_left_out_rather_than_cut():
    shown = excerpt(json.dumps(dict.fromkeys(range(700), "a few words")), [], 4000, twice=False)
    assert set(json.loads(shown.data_json).values()) == {"a few words"}


@pytest.mark.parametrize("text", ["a line\n" * 1000, "x" * 7000], ids=["lines", "one line"])
def test_a_files_page_goes_on_from_where_it_was_cut(text):
    page = {"start_line": 3, "start_column": 5, "end_line": 1002, "next": None, "text": text}
    kept = json.loads(excerpt(json.dumps(page), [], 2000, twice=False).data_json)
    lines = kept["text"].count("\n")
    within = {} if lines else {"start_column": 5 + len(kept["text"])}
    assert kept["next"] == {"start_line": 3 + lines} | within


def starts(part, whole):
    if isinstance(whole, dict):
        return all(starts(member, whole[key]) for key, member in part.items())
    if isinstance(whole, list):
        return all(map(starts, part, whole))
    return whole.startswith(part) if isinstance(whole, str) else repr(part) == repr(whole)


@given(st.lists(values, max_size=5), st.integers(20, 600), st.booleans())
def test_what_is_kept_of_any_json_is_its_start_and_a_loss_is_noted(items, budget, twice):
    text = json_text.dumps({"items": items, "more": {"items": items}})
    shown = excerpt(text, [], budget, twice=twice)
    kept, whole = json_text.loads(shown.data_json or "{}"), json_text.loads(text)
    assert starts(kept, whole)
    assert bool(shown.note) == (kept != whole)
    assert len(shown.data_text) + twice * len(shown.data_json) <= budget
