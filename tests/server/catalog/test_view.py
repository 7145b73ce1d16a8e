import pytest

from tests.support.probing import data


@pytest.mark.parametrize("name", ["probe.add", "pr.add", "add"])
def test_a_tool_is_found_by_path_alias_or_bare_name(crib, name):
    with crib.session([{"use": "probe"}], inherit=False) as turn:
        result = turn.tools.call(name, {"a": 1, "b": 2})
    assert (result.tool_name, result.data) == ("probe.add", 3)


def test_a_bare_name_prefers_what_somebody_configured_and_refuses_to_guess(crib):
    crib.toolkits.configure("locker", {"token": "t", "label": "first"}, name="one")
    assert data(crib, "echo") == "first"
    crib.toolkits.configure("locker", {"token": "t", "label": "second"}, name="two")
    result = crib.tools.call("echo")
    assert result.error_code == "AMBIGUOUS_TOOL"
    assert '"one.echo", "two.echo"' in result.error
    assert data(crib, "two.echo") == "second"
    assert {tool.toolkit for tool in crib.tools.list(tags=["secret"])} == {"locker"}
    assert 'is called "two"' in crib.tools.call("locker.echo").error


@pytest.mark.parametrize(
    ("name", "code", "hint"),
    [
        ("narate", "UNKNOWN_TOOL", 'No tool "narate". Did you mean "probe.narrate"?'),
        ("probe.narate", "UNKNOWN_TOOL", 'Did you mean "probe.narrate"?'),
        ("PROBE.NARRATE", "UNKNOWN_TOOL", 'Did you mean "probe.narrate"?'),
        ("", "UNKNOWN_TOOL", "List the tools"),
        ("db_query", "NOT_CONFIGURED", 'the toolkit "mysql" or "postgres" or "sqlite" first'),
        ("pg.db_query", "NOT_CONFIGURED", 'Configure the toolkit "postgres" first'),
    ],
)
def test_a_name_that_does_not_resolve_says_what_to_do(crib, name, code, hint):
    result = crib.tools.call(name)
    assert (result.error_code, result.tool_name) == (code, name)
    assert hint in result.error


def test_toolkits_are_filtered_by_tag_and_category_in_any_case(crib):
    assert [kit.name for kit in crib.toolkits.list(filter_tags=["SECRET", "nothing"])] == ["locker"]
    assert "probe" in [kit.name for kit in crib.toolkits.list(category="testing")]
    assert crib.toolkits.list(filter_tags=["secret"], category="testing") == []
    assert crib.toolkits.get("pr").name == "probe"
    assert crib.toolkits.get("nothing") is None


def test_search_puts_the_best_match_first(crib):
    assert crib.tools.list(query="sum of whole numbers")[0].path == "probe.add"
    assert crib.tools.list(query="narrate")[0].path == "probe.narrate"
    assert crib.tools.list(query="zzzz") == []
