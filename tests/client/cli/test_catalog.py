"""`toolcrib toolkits` and `tools`."""

from tests.support.cli import Run


def test_toolkits_are_a_table_or_json(cli):
    assert cli("toolkits", "--tag", "demo").table[:2] == [
        ["NAME", "ALIAS", "CATEGORY", "CONFIGURED", "DESCRIPTION"],
        ["demo", "demo_alias", "yes", "For tests."],
    ]
    [toolkit] = cli("toolkits", "--category", "demo_storage", "--json").json
    assert (toolkit["name"], toolkit["schema"]["required"]) == ("demo_vault", ["account", "token"])


def test_tools_are_a_table_or_json(cli):
    row = ["demo.typed_pair", "text [count]", "none", "Return both arguments."]
    assert cli("tools", "typed_pair").table[1] == row
    [tool] = cli("tools", "--tag", "demo_typed", "--json").json
    assert tool["input_schema"]["required"] == ["text"]


def test_an_empty_list_leaves_standard_output_clean(cli):
    assert cli("toolkits", "--tag", "none") == Run(0, "", "No toolkits match.\n")
    assert cli("tools", "--tag", "none", "--json") == Run(0, "[]\n", "")
