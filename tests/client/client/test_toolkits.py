"""Both clients: listing, configuring and sessions."""

import gc
import time

import pytest

from tests.client.shells import Driven, background_loop
from tests.support.stores import in_store
from tests.support.waiting import eventually
from toolcrib import (
    AsyncClient,
    AuthenticationError,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    Problem,
    SessionExpiredError,
)

VAULT = {"account": "ana", "token": "open sesame"}


def names(found):
    return sorted(one.name for one in found)


def test_toolkits_are_filtered_by_tag_and_category(client):
    assert names(client.toolkits.list(filter_tags=["demo"])) == ["demo", "demo_vault"]
    assert names(client.toolkits.list(filter_tags="demo")) == ["demo", "demo_vault"]
    assert names(client.toolkits.list(category="demo_storage")) == ["demo_vault"]


def test_a_toolkit_is_found_by_name_or_alias(client):
    assert client.toolkits.get("demo_alias") == client.toolkits.get("demo")
    assert client.toolkits.get("demo_vault").schema["required"] == ["account", "token"]
    assert client.toolkits.get("nothing") is None


def test_tools_are_filtered_and_describe_their_parameters(client):
    [tool] = client.tools.list(tags=["demo_typed"])
    assert (tool.path, tool.toolkit, tool.side_effects) == ("demo.typed_pair", "demo", "none")
    assert [(p.name, p.type, p.required) for p in tool.input_parameters] == [
        ("text", "string", True),
        ("count", "integer", False),
    ]
    assert client.tools.list(query="typed_pair")[0] == tool


def test_every_page_of_a_list_is_read(client, monkeypatch):
    whole = client.tools.list(tags=["demo"])
    monkeypatch.setattr("toolcrib._client.rpc.PAGE_SIZE", 3)
    assert len(whole) > 6
    assert client.tools.list(tags=["demo"]) == whole


def test_settings_last_as_long_as_the_client(client, shell, gateway, key):
    assert client.tools.call("demo_vault.vault_account").error_code == "NOT_CONFIGURED"
    reply = client.toolkits.configure("demo_vault", VAULT)
    assert (reply.status, reply.name, reply.scope) == ("ok", "demo_vault", "session")
    assert client.tools.call("vault_account").data == "ana"
    assert client.toolkits.get("demo_vault").configured
    with shell(gateway.address, key) as other:
        assert not other.toolkits.get("demo_vault").configured


def test_ensure_does_nothing_where_the_values_are_in_place(client):
    assert client.toolkits.ensure("demo_vault", VAULT).changed
    again = client.toolkits.ensure("demo_vault", {"account": "ana"})
    assert (again.status, again.changed) == ("ok", False)


@pytest.mark.parametrize(
    ("config", "field"), [({"token": "hunter2"}, "account"), ({"token": b"hunter2"}, "")]
)
def test_bad_settings_are_a_reply_that_holds_no_secret(client, config, field):
    reply = client.toolkits.configure("demo_vault", config)
    assert (reply.status, [problem.field for problem in reply.problems]) == ("error", [field])
    assert "hunter2" not in repr(reply)


def test_an_unknown_toolkit_or_scope_is_named(client):
    assert 'Did you mean "demo_vault"?' in client.toolkits.configure("demo_valt").message
    with pytest.raises(NotFoundError, match='Did you mean "demo_vault"'):
        client.toolkits.validate("demo_valt", {})
    with pytest.raises(InvalidRequestError, match=r'no scope "global".*"operator"'):
        client.toolkits.configure("demo_vault", VAULT, scope="global")


def test_validate_needs_no_round_trip_for_a_toolkit_that_was_seen(shell, proxy, key):
    with shell(proxy.address, key, session=False) as client:
        client.toolkits.list()
        proxy.refusing = True
        proxy.cut()
        assert client.toolkits.validate("demo_vault", VAULT | {"shelves": "2"}) == []
        assert client.toolkits.validate("demo_vault", {"token": "x"}) == [
            Problem("account", "is required")
        ]


def test_an_inner_session_inherits_unless_told_not_to(client):
    client.toolkits.configure("demo_vault", VAULT)
    with client.session() as inner, client.session(inherit=False) as alone:
        assert len({client.id, inner.id, alone.id}) == 3
        assert inner.tools.call("demo_vault.vault_account").data == "ana"
        assert alone.tools.call("demo_vault.vault_account").error_code == "NOT_CONFIGURED"


def test_a_session_holds_the_toolkits_and_tools_that_it_picks(client):
    client.toolkits.configure("demo_vault", VAULT, name="crm")
    picks = [
        {"use": "crm", "tools": ["vault_shelves"]},
        {"toolkit": "demo_vault", "config": VAULT, "name": "own", "tools": "vault_account"},
    ]
    with client.session(toolkits=picks, inherit=False) as turn:
        paths = sorted(tool.path for tool in turn.tools.list(tags=["demo"]))
        assert paths == ["crm.vault_shelves", "own.vault_account"]
        assert not turn.tools.call("crm.vault_account").success


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"use": "demo", "tool": ["mirror"]}, 'Did you mean "tools"'),
        ({"use": "demo", "tools": []}, "picks no tools"),
        ("demo", "must be a mapping"),
        ({"use": 7}, "use must be a string"),
        ({"toolkit": "demo_vault"}, "account"),
    ],
)
def test_a_bad_entry_opens_no_session(client, entry, message):
    with pytest.raises(InvalidRequestError, match=message), client.session([entry]):
        pass


def test_closing_ends_the_sessions_at_the_gateway(shell, gateway, key, is_open):
    client = shell(gateway.address, key)
    with client.session() as closed:
        assert is_open(closed.id)
    assert not is_open(closed.id)
    with pytest.raises(InvalidRequestError, match="session is closed"):
        closed.tools.list()
    forgotten = client.session().__enter__()
    client.close()
    client.close()
    assert not is_open(client.id)
    assert not is_open(forgotten.id)
    with pytest.raises(InvalidRequestError, match="client is closed"):
        client.tools.call("demo.mirror")


def test_a_session_that_the_gateway_ended_raises(client, end_session):
    end_session(client.id)
    for use in (
        lambda: client.toolkits.get("demo"),
        lambda: client.tools.call("demo.mirror"),
        lambda: list(client.tools.stream("demo.mirror")),
    ):
        with pytest.raises(SessionExpiredError):
            use()


def test_an_open_session_is_kept_alive_and_a_dropped_one_expires(gateway, key, is_open, request):
    def expiry(session_id):
        return in_store(gateway, "SELECT expires_at FROM sessions WHERE id = ?", session_id)[0][0]

    # Collecting all that earlier tests left would hold up the renewals for longer than a lease.
    gc.freeze()
    request.addfinalizer(gc.unfreeze)
    # Both clients in one test, since what it tests is time passing.
    with (
        background_loop() as loop,
        gateway.client(key) as blocking,
        Driven(AsyncClient(gateway.address, key), loop) as asynchronous,
    ):
        kept, dropped = [], []
        for client in (blocking, asynchronous):
            kept.append(client.session(idle_timeout=4.5).__enter__())
            dropped.append(client.session(idle_timeout=0.3).__enter__().id)
        gc.collect()
        # Asking the gateway would renew a session, so this watches the store.
        # Only a renewal takes a session a second past the end that it began with.
        first = {session.id: expiry(session.id) + 1 for session in kept}
        eventually(lambda: all(expiry(each) > was for each, was in first.items()))
        eventually(lambda: all(expiry(each) < time.time() for each in dropped))
        assert [is_open(session.id) for session in kept] == [True, True]
        assert [is_open(session_id) for session_id in dropped] == [False, False]


@pytest.mark.parametrize("session", [True, False])
def test_a_wrong_key_raises(shell, gateway, session):
    with (
        pytest.raises(AuthenticationError),
        shell(gateway.address, "wrong", session=session) as client,
    ):
        client.tools.call("demo.mirror")


def test_a_local_gateway_is_found_through_its_data_directory(shell, gateway):
    with shell(data_dir=gateway.data_dir) as client:
        assert client.toolkits.get("demo")


def test_an_admin_adds_users_and_sees_workers(client, shell, gateway, held):
    held.history()
    assert ("client-tests", "demo") in [(w.owner, w.toolkit) for w in client.admin.workers()]
    with shell(gateway.address, client.admin.add_user(held.label, "agent")) as agent:
        assert agent.admin.workers() == []
        with pytest.raises(PermissionDeniedError):
            agent.admin.add_user("friend", "admin")
