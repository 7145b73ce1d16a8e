"""The authorization-code flow, API keys, and disconnecting."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.server.vault.hubs import failure, status
from tests.support.oauth import CLIENT_SECRET, browse
from tests.support.probing import data, in_background
from tests.support.stores import on_disk
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError, NotFoundError


def test_a_link_leads_to_a_token_that_the_provider_takes(gateway, oauth, ana):
    code, message = failure(ana)
    assert code == "NOT_CONNECTED" and "`toolcrib connect forge`" in message
    link = ana.connections.start("forge")
    query = dict(parse_qsl(urlsplit(link.url).query))
    assert query["redirect_uri"] == f"{gateway.http_url}/oauth/forge/callback"
    assert (query["code_challenge_method"], query["offline"]) == ("S256", "true")
    assert ana.connections.wait(link.id, timeout=0) is None

    waiting = in_background(ana.connections.wait, link.id)
    assert browse(oauth.consent(link.url, "ana@forge")).status_code == 200
    assert (waiting.result().status, waiting.result().scopes) == ("connected", ["profile", "repo"])
    bearer = {"Authorization": f"Bearer {data(ana, 'hub.token')}"}
    assert browse(f"{oauth.url}/me", headers=bearer).json() == {"account": "ana@forge"}


@pytest.mark.parametrize("provider", ["posting", "public"])
def test_a_client_may_post_its_secret_or_have_none(oauth, ana, provider):
    oauth.connect(ana, provider, "ana@forge")
    first = data(ana, "hub.token", {"provider": provider})
    second = data(ana, "hub.token", {"provider": provider, "rejected": first})
    assert second != first and oauth.account_of(second) == "ana@forge"
    assert ana.connections.disconnect(provider).revoked


def test_a_link_works_once_and_only_at_its_own_provider(oauth, ana):
    back = oauth.consent(ana.connections.start("forge").url, "ana@forge")
    assert browse(back, "HEAD").status_code == 405
    assert browse(back.replace("/forge/", "/posting/")).status_code == 400
    assert browse(back.replace("/forge/", "/nowhere/")).status_code == 400
    assert browse(back.replace("state=", "state=x")).status_code == 400
    assert [browse(back).status_code for _ in range(2)] == [200, 400]
    assert oauth.requests == {"authorization_code": 1}


def test_a_code_from_another_link_fails_the_proof(oauth, ana, bo):
    anas = oauth.consent(ana.connections.start("forge").url, "ana@forge")
    bos = oauth.consent(bo.connections.start("forge").url, "bo@forge")
    page = browse(f"{anas.partition('&state=')[0]}&state={bos.partition('&state=')[2]}")
    assert page.status_code == 400 and "Code challenge failed" in page.text
    assert status(bo) == "not_connected"


def test_declining_is_reported_and_keeps_an_earlier_connection(oauth, ana, bo):
    oauth.connect(ana, "forge", "ana@forge")
    link = ana.connections.start("forge")
    assert browse(oauth.consent(link.url, None)).status_code == 400
    with pytest.raises(InvalidRequestError, match="access_denied"):
        ana.connections.wait(link.id)
    with pytest.raises(NotFoundError):
        bo.connections.wait(link.id)
    assert oauth.account_of(data(ana, "hub.token")) == "ana@forge"


def test_a_providers_words_stay_text_and_lose_their_secrets(oauth, ana):
    back = oauth.consent(ana.connections.start("forge").url, "ana@forge")
    oauth.failure = 400, {"error": "<script>", "error_description": CLIENT_SECRET}
    assert "&lt;script&gt;: [redacted]" in browse(back).text


def test_a_new_link_ends_the_oldest_of_twenty(oauth, ana):
    links = [ana.connections.start("forge") for _ in range(21)]
    assert [browse(oauth.consent(each.url, "a")).status_code for each in links[:2]] == [400, 200]


def test_disconnecting_revokes_the_grant_and_withdraws_open_links(oauth, ana):
    oauth.connect(ana, "forge", "ana@forge")
    token, link = data(ana, "hub.token"), ana.connections.start("forge")
    result = ana.connections.disconnect("forge")
    assert (result.removed, result.revoked, result.warning) == (True, True, "")
    assert oauth.account_of(token) is None
    assert browse(oauth.consent(link.url, "ana@forge")).status_code == 400
    assert failure(ana)[0] == "NOT_CONNECTED"
    assert not ana.connections.disconnect("forge").removed


@pytest.mark.parametrize(("provider", "why"), [("forge", "HTTP 503"), ("lasting", "`revoke_url`")])
def test_tokens_that_cannot_be_revoked_are_deleted_with_a_warning(oauth, ana, provider, why):
    oauth.connect(ana, provider, "ana@forge")
    oauth.failure = 503, ""
    result = ana.connections.disconnect(provider)
    assert result.removed and not result.revoked and why in result.warning
    assert status(ana, provider) == "not_connected"


def test_an_api_key_is_stored_replaced_and_deleted(ana, bo):
    for key in ("first-key", " second-key\n"):
        assert ana.connections.set_api_key("keyed", key).status == "connected"
        assert data(ana, "hub.token", {"provider": "keyed"}) == key.strip()
    assert failure(bo, provider="keyed")[0] == "NOT_CONNECTED"
    assert failure(ana, provider="keyed", rejected="second-key")[0] == "NOT_CONNECTED"
    assert ana.connections.disconnect("keyed").removed
    assert failure(ana, provider="keyed")[0] == "NOT_CONNECTED"


@pytest.mark.parametrize("key", ["", "two\nlines", "clé", "k" * 16_385], ids=len)
def test_a_key_that_could_not_be_sent_in_a_header_is_refused(ana, key):
    with pytest.raises(InvalidRequestError, match="ASCII"):
        ana.connections.set_api_key("keyed", key)


def test_a_wrong_provider_is_named_with_the_remedy(ana):
    with pytest.raises(NotFoundError, match='Did you mean "forge"'):
        ana.connections.start("froge")
    with pytest.raises(NotFoundError):
        ana.connections.disconnect("nul\0")
    with pytest.raises(InvalidRequestError, match="takes an API key"):
        ana.connections.start("keyed")
    with pytest.raises(InvalidRequestError, match="takes no API key"):
        ana.connections.set_api_key("forge", "key")
    assert "`providers` in toolcrib.yaml" in failure(ana, provider="absent")[1]


def test_a_backends_end_users_each_have_their_own_connection(oauth, app):
    one, two = app.as_user("customer-1"), app.as_user("customer-2")
    oauth.connect(one, "forge", "one@forge")
    assert oauth.account_of(data(one, "hub.token")) == "one@forge"
    assert (status(two), status(app)) == ("not_connected", "not_connected")


def test_no_token_reaches_an_error_the_log_the_audit_or_the_disk(gateway, oauth, ana, root):
    oauth.connect(ana, "forge", "ana@forge")
    assert failure(ana, "hub.blurt")[1] == "Refused: [redacted]"
    eventually(lambda: "blurted" in gateway.log)
    rows = eventually(lambda: "hub.blurt" in (text := str(root.runs.entries())) and text)
    assert "connected with profile repo" in rows
    for secret in (oauth.tokens[0].access, oauth.tokens[0].refresh, CLIENT_SECRET):
        assert secret not in gateway.log + rows and not on_disk(gateway, secret)
