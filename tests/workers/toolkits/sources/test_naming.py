import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._protocol.names import is_name, is_tool_name
from toolcrib_worker.toolkits.sources._names import Filter, segment, settle
from toolcrib_worker.toolkits.sources._settings import SourceSettings


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("getHTTPStatus", "get_http_status"),
        ("GET_HTTP-status", "get_http_status"),
        ("listIDs", "list_ids"),
        ("v1Beta2", "v1_beta2"),
        ("Café menu", "cafe_menu"),
        ("3d_secure", "n3_d_secure"),
    ],
)
def test_a_name_stays_readable(text, name):
    assert segment(text) == name


@given(st.text(max_size=200))
def test_any_text_makes_a_segment(text):
    assert is_name(segment(text))


@given(st.dictionaries(st.text(max_size=5), st.sampled_from(["a", "b", "a.b", "c"])))
def test_settled_names_are_distinct_in_any_order_and_a_shared_one_goes_to_nobody(wanted):
    names = settle(wanted)
    assert names == settle(dict(reversed(wanted.items())))
    assert len(set(names.values())) == len(wanted)
    for identity, name in names.items():
        assert is_tool_name(name)
        assert (name == wanted[identity]) == (list(wanted.values()).count(wanted[identity]) == 1)


def keeps(name, *, changes_nothing=True, **settings):
    return Filter(SourceSettings(**settings)).keeps([name], changes_nothing=changes_nothing)


@given(st.text("ab[]?{}/.", max_size=8), st.text("ab[]?{}/.", max_size=8))
def test_only_a_star_is_special_in_a_filter(pattern, name):
    assert keeps(name, include=[pattern]) == (name == pattern)
    assert keeps(name, include=[f"*{pattern.upper()}*"]) == (pattern in name)


def test_exclude_and_read_only_win_over_include():
    assert not keeps("pet.get", include="pet.*", exclude="*.get")
    assert not keeps("pet.add", include="pet.*", read_only=True, changes_nothing=False)
