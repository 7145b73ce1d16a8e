"""`toolcrib connect`, `connections` and `disconnect`."""

import pytest

from tests.support.oauth import browse
from tests.support.probing import data
from toolcrib._cli import output


@pytest.fixture
def cli_key(user_keys, ana):
    return user_keys["ana"]


@pytest.fixture
def run(cli):
    return cli


@pytest.mark.parametrize(
    ("account", "code", "said"), [("a", 0, "Connected to forge."), (None, 1, "access_denied")]
)
def test_connect_prints_a_link_and_says_how_it_ended(run, oauth, monkeypatch, account, code, said):
    monkeypatch.setattr(output, "line", lambda link: browse(oauth.consent(link, account)))
    done = run("connect", "forge")
    assert done.code == code and said in done.err


def test_a_connection_is_made_listed_and_ended(run, oauth):
    browse(oauth.consent(run("connect", "forge", "--no-wait").out.strip(), "ana@forge"))
    assert run("connections").table[1] == ["forge", "oauth", "connected", "profile repo"]
    assert run("disconnect", "forge").err == "Disconnected from forge.\n"
    assert oauth.tokens[0].revoked
    assert run("connections", "--json").json[0]["status"] == "not_connected"
    assert run("disconnect", "forge").err == "You were not connected to forge.\n"


def test_an_api_key_is_read_from_standard_input(run, ana):
    done = run("connect", "keyed", stdin="\ufeffpiped-key\r\n")
    assert (done.code, done.out, done.err) == (0, "", "Connected to keyed.\n")
    assert data(ana, "hub.token", {"provider": "keyed"}) == "piped-key"


def test_an_unknown_provider_gets_a_suggestion(run):
    done = run("connect", "froge")
    assert done.code == 1 and 'Did you mean "forge"' in done.err
