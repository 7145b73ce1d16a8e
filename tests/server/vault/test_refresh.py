"""Keeping a token live at a provider that rotates refresh tokens."""

import threading

import pytest

from tests.server.vault.hubs import failure, status
from tests.support.probing import data, in_background
from tests.support.waiting import eventually


@pytest.fixture
def first(oauth, ana):
    """Ana's token. A test that calls it rejected has it refreshed."""
    oauth.connect(ana, "forge", "ana@forge")
    return data(ana, "hub.token")


@pytest.fixture
def expired(oauth, ana):
    oauth.lifetime = 0.001
    oauth.connect(ana, "forge", "ana@forge")
    oauth.lifetime = 3600


def test_a_live_token_is_not_refreshed(oauth, ana, first):
    assert data(ana, "hub.token") == first
    assert oauth.requests["refresh_token"] == 0


def test_an_expired_token_is_refreshed(oauth, ana, expired):
    assert oauth.account_of(data(ana, "hub.token")) == "ana@forge"
    assert oauth.requests["refresh_token"] == 1


def test_concurrent_calls_share_one_refresh(oauth, ana, first):
    oauth.may_answer.clear()
    asking = threading.Semaphore(0)
    calls = [
        in_background(
            data, ana, "hub.impatient", {"rejected": first}, on_event=lambda _: asking.release()
        )
        for _ in range(20)
    ]
    assert all(asking.acquire(timeout=30) for _ in calls)
    oauth.may_answer.set()
    (second,) = {call.result() for call in calls}
    assert second != first and oauth.account_of(second) == "ana@forge"
    assert oauth.requests["refresh_token"] == 1


@pytest.mark.parametrize("rotates", [True, False])
def test_the_refresh_token_in_force_is_kept(oauth, ana, first, rotates):
    oauth.rotates, token = rotates, first
    for _ in range(3):
        token = data(ana, "hub.token", {"rejected": token})
    assert oauth.account_of(token) == "ana@forge"
    assert oauth.requests["refresh_token"] == 3


def test_a_refresh_outlives_the_call_that_began_it(oauth, ana, expired):
    oauth.may_answer.clear()
    with ana.tools.stream("hub.impatient", {"rejected": ""}) as events:
        next(iter(events))
        eventually(lambda: oauth.requests["refresh_token"])
    data(ana, "hub.pid")
    oauth.may_answer.set()
    assert oauth.account_of(data(ana, "hub.token")) == "ana@forge"
    assert oauth.requests["refresh_token"] == 1


@pytest.mark.parametrize(
    "answer",
    [
        (503, "<html>"),
        (500, {"error": "invalid_grant"}),
        (429, {"error": "slow_down"}),
        (401, {"error": "invalid_client"}),
        (200, {"access_token": "two\nlines"}),
        (200, "x" * 300_000),
        (302, ""),
    ],
    ids=lambda answer: str(answer[0]),
)
def test_a_passing_failure_keeps_the_connection(oauth, ana, expired, answer):
    oauth.failure = answer
    code, message = failure(ana)
    assert code == "TOOL_ERROR" and "The connection is kept" in message
    assert status(ana) == "connected"
    oauth.failure = None
    assert oauth.account_of(data(ana, "hub.token")) == "ana@forge"


def test_a_revoked_grant_says_how_to_reconnect_and_is_not_tried_again(oauth, ana, expired):
    oauth.revoke("ana@forge")
    for _ in range(2):
        code, message = failure(ana)
        assert code == "NOT_CONNECTED" and "`toolcrib connect forge`" in message
    assert (status(ana), oauth.requests["refresh_token"]) == ("expired", 1)
    oauth.connect(ana, "forge", "ana@forge")
    assert oauth.account_of(data(ana, "hub.token")) == "ana@forge"


def test_tokens_that_arrive_after_a_disconnect_are_revoked(oauth, ana, expired):
    oauth.may_answer.clear()
    call = in_background(failure, ana)
    eventually(lambda: oauth.requests["refresh_token"])
    oauth.failure = 503, ""  # So that the grant is still there to be refreshed.
    assert ana.connections.disconnect("forge").removed
    oauth.failure = None
    oauth.may_answer.set()
    assert call.result()[0] == "NOT_CONNECTED"
    assert (oauth.tokens[1].revoked, status(ana)) == (True, "not_connected")
