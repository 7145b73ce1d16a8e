"""Both clients: a gateway that is absent, a connection that breaks, a client that closes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import eventually
from toolcrib import UnavailableError

either_rpc = pytest.mark.parametrize("on_event", [None, repr], ids=["plain", "streamed"])


@pytest.fixture
def threads():
    with ThreadPoolExecutor() as pool:
        yield pool


def break_under_a_call(client, proxy, held, threads, on_event=None):
    """Returns the call's exception, by when the client knows that its connection is gone."""
    call = threads.submit(client.tools.call, "demo.hold", held.arguments, on_event=on_event)
    held.wait_for("started")
    proxy.cut()
    return call.exception()


@either_rpc
def test_a_call_that_never_left_is_safe_to_repeat(shell, proxy, key, on_event):
    proxy.refusing = True
    with (
        shell(proxy.address, key, session=False) as client,
        pytest.raises(UnavailableError, match=f"Cannot reach a gateway at {proxy.address}") as lost,
    ):
        client.tools.call("demo.mirror", on_event=on_event)
    assert lost.value.retryable


@either_rpc
def test_a_write_that_is_cut_short_is_not_repeated(shell, proxy, key, held, threads, on_event):
    with shell(proxy.address, key) as client:
        error = break_under_a_call(client, proxy, held, threads, on_event)
        assert isinstance(error, UnavailableError)
        assert (error.outcome_unknown, error.retryable) == (True, False)
        assert f"Call {error.call_id} may or may not have run" in str(error)
        assert client.tools.call("demo.labels").data[0] == client.id
    held.wait_for("started", "cancelled")


@either_rpc
def test_a_call_waits_for_a_gateway_that_comes_back(shell, proxy, key, held, threads, on_event):
    with shell(proxy.address, key, reconnect_timeout=60) as client:
        proxy.refusing = True
        break_under_a_call(client, proxy, held, threads)
        call = threads.submit(client.tools.call, "demo.mirror", {"value": 1}, on_event=on_event)
        eventually(lambda: proxy.refused)
        proxy.refusing = False
        assert call.result().data == 1


def test_a_gateway_that_stays_away_fails_calls_but_not_closing(shell, proxy, key, held, threads):
    with shell(proxy.address, key, reconnect_timeout=0.05) as client:
        proxy.refusing = True
        break_under_a_call(client, proxy, held, threads)
        with pytest.raises(UnavailableError, match="Cannot reach") as caught:
            client.tools.call("demo.mirror")
        assert caught.value.retryable


@either_rpc
def test_a_timeout_holds_when_the_gateway_falls_silent(shell, proxy, key, monkeypatch, on_event):
    monkeypatch.setattr("toolcrib._client.calls.GRACE_SECONDS", 0.05)
    with shell(proxy.address, key, session=False) as client:
        client.tools.call("demo.mirror")
        proxy.swallowing = True
        result = client.tools.call("demo.mirror", timeout=0.05, on_event=on_event)
        assert (result.error_code, result.outcome_unknown) == ("TIMEOUT", True)
        proxy.cut()


@either_rpc
def test_closing_the_client_ends_a_call_in_flight(shell, gateway, key, held, threads, on_event):
    with shell(gateway.address, key, session=False) as client:
        call = threads.submit(client.tools.call, "demo.hold", held.arguments, on_event=on_event)
        held.wait_for("started")
    assert call.exception().outcome_unknown
    held.wait_for("started", "cancelled")


def test_a_local_channel_ignores_http_proxy(shell, gateway, proxy, key, monkeypatch):
    proxy.refusing = True
    for name in ("no_proxy", "no_grpc_proxy", "grpc_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
    with shell(gateway.address, key) as client:
        assert client.toolkits.get("demo")
