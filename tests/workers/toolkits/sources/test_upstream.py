"""What every source does over HTTP, through a toolkit that only sends what it is told to."""

import base64
import gzip
from urllib.parse import parse_qs

import httpx2
import pytest

from tests.support.upstream import HANG_UP, Answer, Upstream
from toolcrib_worker import ConfigError, Context, Toolkit
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sources._settings import SourceSettings
from toolcrib_worker.toolkits.sources._upstream import open_upstream

SECRET = "marker-5b0c77d1"

plain = Toolkit("plain", config=SourceSettings)


@plain.lifespan
async def connect(setup):
    async with open_upstream(setup) as upstream:
        yield upstream


@plain.tool(side_effects="external")
async def send(ctx: Context, url: str, method: str = "GET") -> dict:
    content = None if method == "GET" else b"order"
    headers = {b"X-Mine": "é".encode()}
    request = httpx2.Request(method, url, headers=headers, content=content)
    reply = await ctx.state.send(ctx, request, safe=method == "GET")
    return {"status": reply.status, "size": len(reply.body), "truncated": reply.truncated}


async def sent(url, method="GET", **settings):
    async with running(plain, settings, tokens={"hub": SECRET}) as kit:
        return await kit.call("send", {"url": url, "method": method})


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ({"token": f" {SECRET}\r\n"}, "authorization", f"Bearer {SECRET}"),
        ({"Type": "API-Key", "key": SECRET}, "x-api-key", SECRET),
        ({"key": SECRET, "name": "sid", "location": "cookie"}, "cookie", f"sid={SECRET}"),
        ({"username": "ana", "password": 1234}, "authorization", "Basic YW5hOjEyMzQ="),
        ({"provider": "hub"}, "authorization", f"Bearer {SECRET}"),
        ({"provider": "hub", "name": "x-token"}, "x-token", SECRET),
    ],
)
async def test_credentials_reach_their_place(upstream, auth, header, value):
    assert (await sent(upstream.url, auth=auth)).success
    assert upstream.last.headers.get_all(header) == [value]


async def test_a_token_replaces_the_same_header_in_any_letter_case(upstream):
    await sent(upstream.url, auth={"token": SECRET}, headers={"Authorization": "old"})
    assert upstream.last.headers.get_all("authorization") == [f"Bearer {SECRET}"]


async def test_a_key_in_the_query_replaces_a_callers_and_leaves_the_rest_as_it_is(upstream):
    auth = {"key": "a&b", "name": "key", "location": "query"}
    await sent(f"{upstream.url}/?c=1,2&key=mine&f[min]=%20", auth=auth)
    assert upstream.last.target == "/?c=1,2&f[min]=%20&key=a%26b"


@pytest.mark.parametrize(
    ("auth", "cause"),
    [
        ({"type": "bearer"}, "needs `token`"),
        ({"token": SECRET, "username": "ana"}, "takes no `username`"),
        ({"password": SECRET}, "takes no `password`"),
        ({"token_url": "http://127.0.0.256/", "client_id": "a", "client_secret": "s"}, "a URL"),
        ({"token": f"{SECRET}\nx: y"}, "on one line"),
    ],
)
async def test_bad_credentials_are_named_and_not_echoed(auth, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        await sent("", auth=auth)
    assert SECRET not in str(caught.value)


async def test_a_clients_token_is_kept_and_renewed_when_it_is_refused(upstream):
    tokens = (Answer(body={"access_token": f"t{n}", "expires_in": "600"}) for n in range(9))
    with Upstream(lambda request: next(tokens)) as issuer:
        auth = {"token_url": issuer.url, "client_id": "a:b", "client_secret": "s", "scopes": "r w"}
        upstream.script += [Answer(), Answer(), Answer(401)]
        async with running(plain, {"auth": auth}) as kit:
            for _ in range(3):
                assert (await kit.call("send", {"url": upstream.url})).data["status"] == 200
    used = [request.headers["authorization"].split()[1] for request in upstream.received]
    assert used == ["t0", "t0", "t0", "t1"]
    assert base64.b64decode(issuer.last.headers["authorization"].split()[1]) == b"a%3Ab:s"
    form = {b"grant_type": [b"client_credentials"], b"scope": [b"r w"]}
    assert parse_qs(issuer.last.body) == form


async def test_an_empty_token_is_not_taken_for_one(upstream):
    upstream.script.append(Answer(body={"access_token": ""}))
    auth = {"token_url": upstream.url, "client_id": "a", "client_secret": "s"}
    assert "HTTP 200 and no token" in (await sent(upstream.url, auth=auth)).error


async def test_a_header_that_is_not_ascii_follows_a_redirect_unchanged(upstream):
    upstream.script.append(Answer(302, headers={"location": "/b"}))
    assert (await sent(upstream.url)).success
    assert upstream.last.headers["x-mine"].encode("latin-1") == "é".encode()


async def test_credentials_follow_a_redirect_at_home_and_never_to_another_host(upstream):
    settings = {"auth": {"key": SECRET, "location": "query"}, "headers": {"x-org": SECRET}}
    with Upstream() as other:
        upstream.script += [Answer(302, headers={"location": to}) for to in ("/b", other.url)]
        other.script.append(Answer(302, headers={"location": "/c"}))
        assert (await sent(upstream.url, **settings)).data["status"] == 200
    assert upstream.last.target == f"/b?api_key={SECRET}"
    assert [request.target for request in other.received] == ["/", "/c"]
    for request in other.received:
        assert {"x-org", "x-mine"}.isdisjoint(map(str.lower, request.headers))


@pytest.mark.parametrize(("status", "requests"), [(302, 1), (303, 1), (307, 2)])
async def test_a_write_follows_only_a_redirect_that_keeps_it_whole(upstream, status, requests):
    upstream.script.append(Answer(status, headers={"location": "/b"}))
    await sent(upstream.url, "POST")
    assert [(r.method, r.body) for r in upstream.received] == [("POST", b"order")] * requests


@pytest.mark.parametrize(
    ("method", "wait", "status"),
    [
        ("GET", "0", 200),
        ("GET", "Wed, 21 Oct 2015 07:28:00 GMT", 200),
        ("GET", "3600", 429),
        ("GET", "soon", 429),
        ("GET", f"Wed, 21 Oct {'9' * 20} 07:28:00 GMT", 429),
        ("POST", "0", 429),
    ],
)
async def test_retry_after_is_honoured_for_a_short_wait_and_a_read(upstream, method, wait, status):
    upstream.script.append(Answer(429, headers={"retry-after": wait}))
    assert (await sent(upstream.url, method)).data["status"] == status


async def test_a_lost_reply_repeats_a_read_and_never_a_write(upstream):
    upstream.script += [HANG_UP, Answer(), HANG_UP]
    assert (await sent(upstream.url)).success
    lost = await sent(upstream.url, "POST")
    assert (lost.outcome_unknown, lost.retryable) == (True, False)
    assert [request.method for request in upstream.received] == ["GET", "GET", "POST"]


async def test_a_write_that_never_left_may_be_sent_again():
    with Upstream() as gone:
        pass
    result = await sent(gone.url, "POST")
    assert (result.outcome_unknown, result.retryable) == (False, True)
    assert "Cannot connect" in result.error


async def test_a_write_that_a_proxy_turns_away_never_left(upstream, monkeypatch):
    monkeypatch.setenv("https_proxy", upstream.url)
    monkeypatch.setenv("no_proxy", "")
    upstream.script.append(Answer(403))
    result = await sent(upstream.url.replace("http:", "https:"), "POST")
    assert (upstream.last.method, result.outcome_unknown) == ("CONNECT", False)
    assert "403 Forbidden" in result.error


async def test_a_response_is_capped_after_it_is_unpacked(upstream):
    upstream.script.append(Answer(200, gzip.compress(b"0" * 10**7), {"content-encoding": "gzip"}))
    result = await sent(upstream.url, max_response_bytes=2000)
    assert result.data == {"status": 200, "size": 2000, "truncated": True}


async def test_a_cookie_given_to_one_call_does_not_reach_the_next(upstream):
    upstream.script.append(Answer(headers={"set-cookie": "sid=1"}))
    async with running(plain, {}) as kit:
        for _ in range(2):
            await kit.call("send", {"url": upstream.url})
    assert "cookie" not in upstream.last.headers
