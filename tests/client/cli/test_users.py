"""`toolcrib users`."""

import re
import uuid

import pytest

from tests.support.cli import Run
from toolcrib import AuthenticationError


@pytest.fixture(scope="module")
def cli_key(gateway):
    return gateway.admin_key


@pytest.fixture
def users(cli):
    return lambda *arguments: cli("users", *arguments)


@pytest.fixture
def name():
    return f"cli-{uuid.uuid4().hex}"


def works(gateway, key):
    try:
        with gateway.client(key):
            return True
    except AuthenticationError:
        return False


def test_a_user_is_added_listed_given_another_role_and_deleted(gateway, users, name):
    added = users("add", name, "--role", "Agent", "--json").json
    assert (added["name"], added["role"]) == (name, "agent")
    assert works(gateway, added["key"])
    assert users("set-role", name, "readonly").code == 0
    assert [name, "readonly", "local"] in [row[:3] for row in users("list").table]
    assert users("delete", name).code == 0
    assert name not in [user["name"] for user in users("list", "--json").json]
    assert not works(gateway, added["key"])


def test_keys_are_made_listed_without_their_secrets_and_revoked(gateway, users, name):
    first = users("add", name, "--role", "agent").out.removesuffix("\n")
    second = users("add-key", name, "--expires", "30d", "--json").json["key"]
    assert re.fullmatch(r"tc_[\w-]{43}", second)
    listing = users("keys", name, "--json")
    lasting, expiring = listing.json
    assert expiring["expires_at"] - expiring["created_at"] == pytest.approx(30 * 86_400)
    assert users("keys", name).table[1][::2] == [lasting["id"], "never"]
    assert first not in listing.out and second not in listing.out

    assert users("revoke", name, lasting["id"]).err == "Keys revoked: 1.\n"
    assert (works(gateway, first), works(gateway, second)) == (False, True)
    assert users("revoke", name).err == "Keys revoked: 1.\n"
    assert users("keys", name, "--json").json == []


def test_an_empty_key_id_revokes_nothing(gateway, users, name):
    key = users("add", name, "--role", "agent").out.strip()
    assert works(gateway, users("add-key", name).out.removesuffix("\n"))
    assert users("revoke", name, "").code == 2
    assert works(gateway, key)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["add", "admin", "--role", "agent"], 2, "exists"),
        (["add", "a/b", "--role", "agent"], 2, "cannot be called"),
        (["add", "cli-late", "--role", "agent", "--expires", "30"], 2, "such as 30d"),
        (["add-key", "admin", "--expires", "999999999w"], 2, "expires"),
        (["set-role", "nobody", "agent"], 1, "No user"),
        (["keys", "nobody"], 1, "No user"),
        (["delete", "nobody"], 1, "No user"),
        (["delete", "admin"], 2, "cannot be deleted"),
        (["revoke", "admin", "k_0"], 1, "has no key"),
    ],
)
def test_a_mistake_is_explained_and_prints_no_key(users, arguments, code, message):
    run = users(*arguments)
    assert (run.code, run.out) == (code, "")
    assert message in run.err


def test_a_new_users_key_is_all_of_standard_output(cli, monkeypatch):
    monkeypatch.setenv("TOOLCRIB_KEY", cli("users", "add", "cli-ana", "--role", "agent").out[:-1])
    assert cli("workers", "--json") == Run(0, "[]\n", "")
    assert cli("users", "add", "cli-bo", "--role", "admin").code == 4
