"""Where each parameter goes, and how it is written."""

from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.toolkits.sources.openapi.documents import (
    INTEGER,
    STRING,
    document,
    having,
    operation,
    parameter,
    taking,
)
from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.sources._openapi._routes import Route, Routes
from toolcrib_worker.toolkits.sources._openapi._styles import Style, escape_all, query_text

VALUES = {"one": "a b", "list": [1, "x,y"], "map": {"R": 1, "G": True}}


@pytest.mark.parametrize(
    ("style", "explode", "query"),
    [
        (None, None, "one=a%20b&list=1&list=x%2Cy&R=1&G=true"),
        ("form", False, "one=a%20b&list=1,x%2Cy&map=R,1,G,true"),
        ("spaceDelimited", None, "one=a%20b&list=1%20x%2Cy&map=R%201%20G%20true"),
        ("pipeDelimited", "False", "one=a%20b&list=1%7Cx%2Cy&map=R%7C1%7CG%7Ctrue"),
        (
            "deepObject",
            True,
            "one=a%20b&list%5B%5D=1&list%5B%5D=x%2Cy&map%5BR%5D=1&map%5BG%5D=true",
        ),
    ],
)
async def test_query_styles(send, style, explode, query):
    parameters = [parameter(name, style=style, explode=explode) for name in VALUES]
    assert (await send(operation(parameters=parameters), VALUES)).target == f"/f?{query}"


@pytest.mark.parametrize(
    ("style", "explode", "path"),
    [
        ("simple", False, "/a%20b/1,x%2Cy/R,1,G,true"),
        ("simple", True, "/a%20b/1,x%2Cy/R=1,G=true"),
        ("label", False, "/.a%20b/.1,x%2Cy/.R,1,G,true"),
        ("label", True, "/.a%20b/.1.x%2Cy/.R=1.G=true"),
        ("matrix", False, "/;one=a%20b/;list=1,x%2Cy/;map=R,1,G,true"),
        ("matrix", True, "/;one=a%20b/;list=1;list=x%2Cy/;R=1;G=true"),
    ],
)
async def test_path_styles(send, style, explode, path):
    parameters = [parameter(name, "path", style=style, explode=explode) for name in VALUES]
    sent = await send(operation("/{one}/{list}/{map}", parameters=parameters), VALUES)
    assert sent.target == path


async def test_headers_and_cookies(send):
    parameters = [
        parameter("X-List", "header"),
        parameter("X-Map", "header", explode=True),
        parameter("X-Name", "header"),
        parameter("sid", "cookie"),
        parameter("ids", "cookie", explode=False),
    ]
    given = {"X-List": [1, 2], "X-Map": {"a": 1}, "X-Name": "é", "sid": "a=; b", "ids": [1, 2]}
    headers = (await send(operation(parameters=parameters), given)).headers
    assert (headers["x-list"], headers["x-map"]) == ("1,2", "a=1")
    assert headers["x-name"].encode("latin-1") == "é".encode()
    assert headers["cookie"] == "sid=a=%3B%20b; ids=1,2"


async def test_a_header_cannot_start_another(attach, upstream):
    kit = await attach(operation(parameters=[parameter("X-A", "header")]))
    result = await kit.call("t.op", {"X-A": "a\r\nAuthorization: mine"})
    assert (result.error_code, upstream.received) == ("INVALID_ARGUMENTS", [])


async def test_nested_values_json_and_reserved_characters(send):
    parameters = [
        parameter("f", style="deepObject"),
        {"name": "q", "in": "query", "content": {"application/json": {"schema": having()}}},
        parameter("$url", allowReserved=True),
        parameter("none"),
    ]
    given = '{"f": {"min": 3, "or": [{"a": 1.10}]}, "q": {"n": 9007199254740993}, '
    given += '"$url": "a/b?c&d#", "none": null}'
    target = (await send(operation(parameters=parameters), given)).target
    assert target.endswith("&$url=a/b?c%26d%23")
    assert unquote(target).startswith('/f?f[min]=3&f[or][0][a]=1.10&q={"n":9007199254740993}&')


@pytest.mark.parametrize(
    ("layout", "value"),
    [(None, "1,2"), ("ssv", "1%202"), ("tsv", "1%092"), ("pipes", "1%7C2"), ("multi", "1&c=2")],
)
async def test_swagger_collection_formats(send, layout, value):
    said = {"name": "c", "in": "query", "type": "array", "items": INTEGER}
    api = operation(version="2.0", parameters=[said | {"collectionFormat": layout}])
    assert (await send(api, {"c": [1, 2]})).target == f"/f?c={value}"


async def test_values_of_one_name_each_reach_their_place(send):
    places = [parameter("id", location) for location in ("header", "query", "path")]
    others = [parameter(name) for name in ("body", "query_id", "ctx", "self")]
    api = taking(having(id=INTEGER), path="/f/{id}", parameters=places + others)
    given = {"id": 1, "query_query_id": 2, "header_id": 3, "body": {"id": 4}, "query_body": 5}
    sent = await send(api, given | {"query_id": 6, "ctx": 7, "self": 8})
    assert sent.target == "/f/1?id=2&body=5&query_id=6&ctx=7&self=8"
    assert (sent.headers["id"], sent.body) == ("3", b'{"id":4}')


async def test_an_operations_parameter_replaces_its_paths(attach):
    api = operation(parameters=[{"$ref": "#/x-shared/n", "description": "Mine."}, {"in": "query"}])
    api["paths"]["/f"]["parameters"] = [parameter("n", schema=STRING), parameter("m")]
    api["x-shared"] = {"n": parameter("n", schema=INTEGER, required="true")}
    schema = (await attach(api)).tools[0].input_schema
    assert schema["properties"] == {"n": INTEGER | {"description": "Mine."}, "m": {}}
    assert schema["required"] == ["n"]


@pytest.mark.parametrize(
    ("path", "declared", "given", "target"),
    [
        ("/f/{n}", [], {"n": "undeclared"}, "/f/undeclared"),
        ("/f/{N}", [parameter("n", "path", INTEGER), parameter("m", "path")], {"N": 1}, "/f/1"),
        ("f/:n/é x", [parameter("n", "path")], {"n": 1}, "/f/1/%C3%A9%20x"),
        ("/f('{n}'):run#Action=Run", [], {"n": "a'"}, "/f('a%27'):run"),
        ("/f?comp=list&n={m}", [parameter("comp")], {"n": "&"}, "/f?comp=list&n=%26"),
        ("/f{?n}", [parameter("n")], {"n": 1}, "/f?n=1"),
        ("/f/{+n}", [], {"n": "a/b c"}, "/f/a/b%20c"),
        (
            "/{n}/f",
            [parameter("n", "path", **{"x-ms-skip-url-encoding": 1})],
            {"n": "/a/b"},
            "/a/b/f",
        ),
    ],
)
async def test_paths_as_real_documents_write_them(send, path, declared, given, target):
    assert (await send(operation(path, parameters=declared), given)).target == target


async def test_no_path_value_reaches_another_operation(attach, upstream):
    paths = ["/user/{n}", "/user/logout", "/user/{n}:purge", "/ref/{+n}", "/ref/{n}/lock"]
    api = document({path: {"get": {"operationId": f"op{at}"}} for at, path in enumerate(paths)})
    kit = await attach(api, include=["op0", "op3"])
    refused = [
        ("user.op0", n) for n in ("", ".", "..", "../a", "..\\a", "..;", "LogOut", "a:purge")
    ]
    for tool, value in refused + [("ref.op3", n) for n in ("a/../b", "a//b", "a/", "a/lock")]:
        result = await kit.call(tool, {"n": value})
        assert (value, result.error_code, upstream.received) == (value, "INVALID_ARGUMENTS", [])
    assert "another operation, GET /ref/{n}/lock" in result.error
    await kit.call("user.op0", {"n": "..a?b#c%2e"})
    assert upstream.last.target == "/user/..a%3Fb%23c%252e"


@given(st.text(st.sampled_from("./\\%2eE;?#a é"), max_size=6))
def test_a_path_value_is_refused_or_stays_one_segment(value):
    try:
        path = Route("GET", "/a/{n}/b").fill({"n": ("n", escape_all(value))}, Routes([]))
    except ToolError:
        assert not value or "." in value
    else:
        assert [unquote(step) for step in path.split("/")] == ["", "a", value, "b"]
        assert value not in ("", ".", "..")


@given(st.dictionaries(st.text(min_size=1), st.text()))
def test_a_query_reads_back_as_it_was_given(members):
    written = query_text(Style().query_pairs("f", members))
    assert dict(parse_qsl(written, keep_blank_values=True)) == members


async def test_cookies_from_the_settings_and_the_caller_go_together(send):
    cookies = [parameter(name, "cookie") for name in ("mine", "org")]
    settings = {"headers": {"Cookie": "org=a;lang=en"}, "auth": {"key": "k", "location": "cookie"}}
    sent = await send(operation(parameters=cookies), {"mine": "1", "org": "b"}, **settings)
    assert sent.headers.get_all("cookie") == ["mine=1; org=a; lang=en; api_key=k"]
