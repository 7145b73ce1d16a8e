import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib_server.settings.patterns import Patterns, check_path_pattern

segments = st.sampled_from(["a", "b", "ab", "a_b", "ba"])
paths = st.lists(segments, min_size=2, max_size=4)
patterns = st.lists(
    st.lists(segments | st.sampled_from(["*", "**", "a*", "*b", "a*b"]), min_size=1, max_size=4),
    max_size=3,
)


def reference(pattern, path):
    if not pattern:
        return not path
    if pattern[0] == "**":
        return any(reference(pattern[1:], path[at:]) for at in range(len(path) + 1))
    return (
        bool(path) and fnmatch.fnmatchcase(path[0], pattern[0]) and reference(pattern[1:], path[1:])
    )


def compiled(listed):
    return Patterns(".".join(pattern) for pattern in listed)


@given(patterns, st.lists(paths, min_size=10, max_size=10))
def test_patterns_agree_with_a_plain_matcher(listed, some_paths):
    for path in some_paths:
        expected = any(pattern == ["*"] or reference(pattern, path) for pattern in listed)
        assert compiled(listed).match(".".join(path)) == expected
        assert compiled(listed).reach_into(path[0]) or not expected


@given(patterns, paths)
def test_a_path_is_covered_when_it_or_a_group_above_it_matches(listed, path):
    groups = [".".join(path[:length]) for length in range(1, len(path) + 1)]
    assert compiled(listed).cover(".".join(path)) == any(map(compiled(listed).match, groups))


@given(patterns, segments)
def test_a_name_is_wholly_covered_when_no_tool_under_it_escapes(listed, name):
    tools = ["a", "b", "ab", "a_b", "ba", "other", "other.other"]
    expected = all(compiled(listed).cover(f"{name}.{tool}") for tool in tools)
    assert compiled(listed).cover_all_of(name) == expected


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("*", "shop.a.b", True),
        ("shop.*", "shop.db_query", True),
        ("shop.*", "shop.pets.list", False),
        ("shop.*", "shop2.db_query", False),
        ("shop.**", "shop.pets.list", True),
        ("**.list", "shop.list", True),
        ("shop.**.list", "shop.list", True),
        ("shop.db_*", "shop.db_query", True),
    ],
)
def test_one_star_stays_in_its_segment_and_two_do_not(pattern, path, matches):
    assert Patterns([pattern]).match(path) == matches


@pytest.mark.parametrize("text", ["", "shop", "shop.", "shop..a", "a**.b", "shop.(a|b)", "a.?"])
def test_a_pattern_that_could_match_nothing_is_refused(text):
    with pytest.raises(ValueError, match="path"):
        check_path_pattern(text)


@given(st.text("aB_*. \n(", max_size=8))
def test_whatever_is_accepted_matches_some_path(text):
    try:
        pattern = check_path_pattern(text)
    except ValueError:
        return
    assert Patterns([pattern]).match(pattern.replace("**", "x").replace("*", "x"))
