import json

from hypothesis import given
from hypothesis import strategies as st

from toolcrib._formats.suggest import did_you_mean, nearest, quote

names = st.text("abcdefgh_.", min_size=1, max_size=12)


def test_a_slip_of_the_fingers_finds_the_name():
    assert did_you_mean("DB_QEURY", ["db_execute", "db_query"]) == ' Did you mean "db_query"?'


def test_nothing_is_suggested_when_nothing_is_close():
    assert did_you_mean("weather", ["db_execute", "db_query"]) == ""


def test_the_name_is_found_among_ten_thousand():
    many = [f"api.operation_{number}" for number in range(10_000)]
    assert nearest("pets.lsit_owners", [*many, "pets.list_owners"]) == "pets.list_owners"


@given(names, st.lists(names, max_size=10))
def test_a_suggestion_is_a_candidate_and_the_name_itself_wins(name, others):
    assert nearest(name, others) in [None, *others]
    assert nearest(name.upper(), [*others, name]) == name


@given(st.text(st.characters(), max_size=20))
def test_a_quoted_name_is_printable_and_loses_nothing(name):
    assert quote(name).isprintable()
    assert json.loads(quote(name)) == json.loads(json.dumps(name))


def test_a_long_name_is_cut():
    assert quote("x" * 10_000) == f'"{"x" * 120}..."'
