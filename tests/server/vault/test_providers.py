"""`providers` in toolcrib.yaml, and one provider's answers, without a gateway."""

import json
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.oauth import CLIENT_ID, CLIENT_SECRET, browse
from tests.support.programs import free_port
from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.load import load_settings
from toolcrib_server.settings.providers import ProviderSettings
from toolcrib_server.vault.grants import Grant
from toolcrib_server.vault.provider import Provider, ProviderError, _fields, describe_error

GRANT = Grant(kind="oauth", connected_at=0, token="old", refresh_token="kept", scopes=["a"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"token_url": None}, "needs `token_url`"),
        ({"token_url": "http://example.invalid/token"}, "must be an https:// URL"),
        ({"authorize_params": {"state": "x"}}, 'cannot set "state"'),
        ({"scopes": ["a b"]}, "is not a scope"),
        ({"kind": "api_key"}, "takes no `authorize_url`"),
    ],
)
def test_a_wrong_entry_is_refused_without_showing_its_secret(oauth, tmp_path, changes, message):
    file = tmp_path / "toolcrib.yaml"
    file.write_text(json.dumps({"providers": {"forge": oauth.provider(**changes)}}))
    with pytest.raises(StartupError, match=message) as caught:
        load_settings(file, {})
    assert CLIENT_SECRET not in str(caught.value)


async def test_a_form_encoded_answer_is_read_and_falls_due_before_it_expires(oauth):
    oauth.failure = 200, "access_token=new&expires_in=600&scope=a%2Cb"
    grant = await Provider("forge", ProviderSettings(**oauth.provider())).refresh(GRANT)
    assert (grant.token, grant.refresh_token, grant.scopes) == ("new", "kept", ["a", "b"])
    assert grant.expires_at - grant.refresh_at == pytest.approx(60)
    soon = replace(grant, refresh_at=time.time())
    assert (grant.due, soon.due, soon.live) == (False, True, True)


async def test_an_error_with_the_status_200_can_end_a_grant(oauth):
    oauth.failure = 200, {"error": "bad_refresh_token"}
    with pytest.raises(ProviderError) as caught:
        await Provider("forge", ProviderSettings(**oauth.provider())).refresh(GRANT)
    assert caught.value.final


async def test_a_provider_that_is_down_has_not_ended_the_grant(oauth):
    down = oauth.provider(token_url=f"http://127.0.0.1:{free_port()}/token")
    with pytest.raises(ProviderError, match="could not be reached") as caught:
        await Provider("forge", ProviderSettings(**down)).refresh(GRANT)
    assert not caught.value.final


@given(st.binary() | st.text().map(lambda text: json.dumps({"error": text}).encode()))
def test_any_answer_is_described_on_one_short_line(body):
    said = describe_error(_fields(body))
    assert said.isprintable() and len(said) <= 300


def test_the_local_server_gives_a_client_a_token_of_its_own(oauth):
    form = {"grant_type": "client_credentials", "client_id": CLIENT_ID}
    wrong, right = (
        browse(f"{oauth.url}/token", "POST", data=form | {"client_secret": secret})
        for secret in ("wrong", CLIENT_SECRET)
    )
    assert wrong.json()["error"] == "invalid_client"
    assert oauth.account_of(right.json()["access_token"]) == CLIENT_ID


async def test_slacks_user_token_is_taken_and_not_its_bots(oauth):
    user = {"access_token": "xoxp", "scope": "search:read"}
    oauth.failure = (
        200,
        {"ok": True, "access_token": "xoxb", "scope": "chat:write", "authed_user": user},
    )
    provider = Provider("slack", ProviderSettings(**oauth.provider(scope_parameter="user_scope")))
    grant = await provider.exchange("code", "uri", "verifier", ["search:read"])
    assert (grant.token, grant.scopes) == ("xoxp", ["search:read"])
    assert "&user_scope=a" in provider.consent_url("uri", "state", "verifier", ["a"])


async def test_a_provider_that_wants_to_see_the_user_has_ended_the_grant(oauth):
    oauth.failure = 400, {"error": "interaction_required"}
    with pytest.raises(ProviderError) as caught:
        await Provider("entra", ProviderSettings(**oauth.provider())).refresh(GRANT)
    assert caught.value.final


GOOGLE = "https://www.googleapis.com/auth/"


@pytest.mark.parametrize(
    ("asked", "granted", "covered"),
    [
        (f"{GOOGLE}drive", f"{GOOGLE}calendar", False),
        (f"{GOOGLE}drive", f"{GOOGLE}drive.readonly", False),
        (f"{GOOGLE}drive.readonly", f"{GOOGLE}drive", True),
        ("email", f"{GOOGLE}userinfo.email", True),
        ("https://graph.microsoft.com/Mail.Read", "mail.read", True),
        ("read:user", "user", True),
        ("read:org", "admin:org", True),
        ("admin:org", "write:org", False),
        ("write:org", "read:org", False),
    ],
)
def test_a_scope_counts_only_if_it_was_granted(asked, granted, covered):
    assert replace(GRANT, asked=[asked], scopes=[granted]).covers(asked) == covered
