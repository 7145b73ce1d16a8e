import json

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


def starts(part, whole):
    if isinstance(whole, dict):
        return all(starts(member, whole[key]) for key, member in part.items())
    if isinstance(whole, list):
        return all(map(starts, part, whole))
    return whole.startswith(part) if isinstance(whole, str) else repr(part) == repr(whole)


@given(st.lists(values, max_size=5), st.integers(1, 200), st.booleans())
def test_what_is_kept_of_any_json_is_its_start_and_a_loss_is_noted(items, budget, twice):
    text = json_text.dumps({"items": items, "more": {"items": items}})
    shown = excerpt(text, [], budget, twice=twice)
    kept, whole = json_text.loads(shown.data_json), json_text.loads(text)
    assert starts(kept, whole)
    assert bool(shown.note) == (kept != whole)
