"""What a caller gets for each kind of reply."""

import pytest

from tests.support.upstream import Answer
from tests.workers.toolkits.sources.openapi.documents import INTEGER, SECRET, having, operation

JSON = {"content-type": "application/json"}


@pytest.fixture
def reply(attach, upstream):
    """The result of a call that the server answers so."""

    async def call(*answers, method="get", **settings):
        content = {"text/xml": {}, "application/json": {"schema": having(["n"], n=INTEGER)}}
        responses = {"200": {"content": content, "headers": {"X-Left": {}, "Set-Cookie": {}}}}
        upstream.script.extend(answers)
        kit = await attach(operation(method=method, responses=responses), **settings)
        return await kit.call("t.op")

    return call


async def test_json_is_delivered_as_it_came_however_it_differs(reply, upstream):
    body = '{"n": "x", "big": 123456789012345678901234567890, "f": [1.10, 1E2]}'
    result = await reply(Answer(299, body.encode(), JSON))
    assert (result.success, result.data_json) == (True, f'{{"status":299,"body":{body}}}')
    assert upstream.last.headers["accept"] == "application/json"


@pytest.mark.parametrize("body", ["[1e400]", '{"a":-1E+99999,"a":1}', "9" * 5000], ids=len)
async def test_a_number_too_large_for_a_float_keeps_its_text(reply, body):
    result = await reply(Answer(200, body.encode(), JSON))
    assert result.data_json == f'{{"status":200,"body":{body}}}'


@pytest.mark.parametrize(
    ("content_type", "body", "read"),
    [
        ("application/json", b'1,"status":500', '1,"status":500'),
        ("application/problem+json", b'\xef\xbb\xbf{"a":1}', {"a": 1}),
        ("application/json", b"[1e400,NaN]", "[1e400,NaN]"),
        ("application/json", b'1e400,"status":500', '1e400,"status":500'),
        ("text/html", b"[1]", [1]),
        ("text/plain", b"007", "007"),
        ("text/csv; charset=latin-1", b"\xe9", "é"),
        ("text/plain; charset=zlib", b"a", "a"),
        ("application/vnd.diff; charset=utf-8", b"+a", "+a"),
        ("application/pdf", b"", None),
        ("application/json", rb'{"a":"\ud83d"}', {"a": "\ufffd"}),
        ("text/plain; charset*=a; charset*0=b", b"a", "a"),
    ],
)
async def test_text_is_delivered(reply, content_type, body, read):
    result = await reply(Answer(200, body, {"content-type": content_type}))
    assert result.data == {"status": 200, "body": read}


@pytest.mark.parametrize(
    ("headers", "name", "mime_type"),
    [
        ({"content-type": "image/png"}, "f", "image/png"),
        ({"content-type": "text/plain"}, "f", "text/plain"),
        ({"content-disposition": "inline; filename*=UTF-8''..%2F%C3%A9"}, "é", None),
        ({"content-disposition": "inline; filename*=idna''%ff"}, "f", None),
    ],
)
async def test_binary_becomes_a_file(reply, headers, name, mime_type):
    (file,) = (await reply(Answer(200, b"\x00\xff", headers))).content
    assert (file.kind, file.data, file.name) == ("file", b"\x00\xff", name)
    assert file.mime_type == (mime_type or "application/octet-stream")


async def test_legacy_text_without_a_charset_is_read_and_marked_as_a_guess(reply):
    text = "name,city\nJiří Dvořák,Brno\n"
    result = await reply(Answer(200, text.encode("cp1250"), {"content-type": "text/csv"}))
    assert result.data == {"status": 200, "body": text, "guessed_encoding": "cp1250"}


async def test_useful_and_declared_headers_are_kept_but_no_cookie(reply):
    kept = {"link": '</f?p=2>; rel="next"', "x-left": "3"}
    result = await reply(Answer(200, {}, kept | {"set-cookie": "a=b", "x-noise": "1"}))
    assert result.data["headers"] == kept


async def test_a_response_is_capped(reply):
    result = await reply(Answer(200, f'["{"é" * 600}x"]'.encode(), JSON), max_response_bytes=1025)
    assert result.data == {"status": 200, "body": '["' + "é" * 511, "truncated": True}

    large = Answer(200, b"\xff" * 2000, {"content-type": "image/png"})
    assert (await reply(large, max_response_bytes=1024)).error_code == "TOO_LARGE"
    done = await reply(large, method="post", max_response_bytes=1024)
    assert (done.success, done.data["truncated"], done.content) == (True, True, [])


@pytest.mark.parametrize(
    ("method", "status", "code", "retryable", "unknown"),
    [
        ("get", 404, "TOOL_ERROR", False, False),
        ("get", 429, "RATE_LIMITED", True, False),
        ("get", 504, "TOOL_ERROR", True, False),
        ("post", 500, "TOOL_ERROR", False, False),
        ("post", 504, "TOOL_ERROR", False, True),
        ("post", 301, "TOOL_ERROR", False, False),
    ],
)
async def test_an_http_error_is_a_result(reply, method, status, code, retryable, unknown):
    result = await reply(Answer(status, {"why": "no"}), method=method)
    assert result.data == {"status": status, "body": {"why": "no"}}
    assert result.error.startswith(f"HTTP {status} ") and '{"why": "no"}' in result.error
    assert (result.error_code, result.retryable, result.outcome_unknown) == (
        code,
        retryable,
        unknown,
    )


async def test_retry_after_is_honoured_for_safe_methods_only(reply, upstream):
    busy = Answer(503, {}, {"retry-after": "0"})
    assert (await reply(busy)).success
    result = await reply(busy, method="put")
    assert result.data["headers"] == {"retry-after": "0"}
    assert [sent.method for sent in upstream.received] == ["GET", "GET", "PUT"]


async def test_the_key_does_not_come_back(reply):
    auth, link = {"key": SECRET, "name": "k", "location": "query"}, f"/f?page=2&k={SECRET}"
    page = await reply(Answer(200, {"next": link}, {"link": link}), auth=auth)
    assert page.data["body"]["next"] == page.data["headers"]["link"] == "/f?page=2&k=***"
    refused = await reply(Answer(401, {"error": f"{SECRET} is wrong"}), auth=auth)
    assert SECRET not in refused.error + refused.data_json
