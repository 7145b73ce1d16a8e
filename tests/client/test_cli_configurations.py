"""`toolcrib configurations`, `unconfigure` and `plugins`."""

import pytest

from tests.client.test_cli import cli  # noqa: F401

TOKEN = "marker-71c2aa09"


@pytest.fixture(scope="module")
def cli_key(gateway):
    return gateway.add_user("cli-configurations", "admin")


def test_a_configuration_is_listed_edited_switched_off_and_removed(cli):  # noqa: F811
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


def test_plugins_are_listed_with_their_toolkits(cli):  # noqa: F811
    plugins = {plugin["name"]: plugin for plugin in cli("plugins", "--json").json}
    assert plugins["postgres"]["toolkits"] == ["postgres"]
    assert not any(plugin["error"] for plugin in plugins.values())
    assert set(plugins) <= {row[0] for row in cli("plugins").table}
