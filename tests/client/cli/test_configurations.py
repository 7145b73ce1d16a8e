"""`toolcrib configure`, `configurations`, `unconfigure` and `plugins`."""

import pytest

from tests.support.cli import Run

TOKEN = "marker-71c2aa09"


@pytest.fixture(scope="module")
def cli_key(gateway):
    return gateway.add_user("cli-configurations", "admin")


def test_a_configuration_is_listed_edited_switched_off_and_removed(cli):
    def row():
        listing = cli("configurations")
        assert TOKEN not in listing.out
        return next((" ".join(row) for row in listing.table if row[0] == "box"), None)

    assert cli("configure", "locker", "--name", "box", f"token={TOKEN}", "label=a").code == 0
    assert row() == "box locker user on label=a token=***"
    assert cli("configurations", "edit", "box", "size=2", "--unset", "label").code == 0
    assert cli("configurations", "disable", "box").code == 0
    assert row() == "box locker user off size=2 token=***"
    assert cli("configurations", "enable", "box").code == 0
    assert cli("call", "box.peek", "--json").json["data"]["token"] == TOKEN
    assert 'Did you mean "box"' in cli("unconfigure", "boxx").err
    assert cli("unconfigure", "box").code == 0
    assert row() is None


def test_an_object_that_holds_only_secrets_is_not_listed_as_empty(cli, tmp_path):
    (schema := tmp_path / "shop.graphql").write_text("type Query { stock: Int }")
    settings = ["endpoint=http://127.0.0.1/graphql", f"schema={schema}", f"auth.token={TOKEN}"]
    assert cli("configure", "graphql", "--name", "signed", *settings).code == 0
    (row,) = (row for row in cli("configurations").table if row[0] == "signed")
    assert [word for word in row[-1].split() if word.startswith("auth")] == ["auth.token=***"]
    assert cli("unconfigure", "signed").code == 0


def test_plugins_are_listed_with_their_toolkits(cli):
    plugins = {plugin["name"]: plugin for plugin in cli("plugins", "--json").json}
    assert plugins["postgres"]["toolkits"] == ["postgres"]
    assert not any(plugin["error"] for plugin in plugins.values())
    assert set(plugins) <= {row[0] for row in cli("plugins").table}


def test_settings_come_from_pairs_files_and_standard_input_and_are_saved(cli, tmp_path):
    (file := tmp_path / "vault.json").write_text('{"Account": "overridden", "shelves": 3}')
    arguments = ["account=007", "token=@-", "--file", str(file), "--name", "safe", "--json"]
    reply = cli("configure", "demo_vault", *arguments, stdin="open sesame\r\n").json
    assert (reply["status"], reply["name"], reply["scope"]) == ("ok", "safe", "user")
    assert cli("call", "safe.vault_account") == Run(0, "007\n", "")
    assert cli("call", "safe.vault_shelves") == Run(0, "3\n", "")
