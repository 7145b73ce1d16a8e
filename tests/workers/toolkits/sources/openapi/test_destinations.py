"""Where requests and credentials go."""

import json

import pytest

from tests.support.upstream import Answer, Upstream
from tests.workers.toolkits.sources.openapi.documents import (
    SECRET,
    document,
    operation,
    parameter,
)
from toolcrib import ToolCallError
from toolcrib_worker import ConfigError

KEY = {"key": SECRET}


@pytest.fixture
def other():
    with Upstream() as server:
        yield server


def secured(schemes, **own):
    return operation(root={"components": {"securitySchemes": schemes}}, **own)


def api_key(location, name):
    return {"type": "apiKey", "in": location, "name": name}


async def test_a_relative_server_starts_from_the_documents_url(send, upstream):
    upstream.script.append(Answer(body=operation("/f/{n}", root={"servers": [{"url": "/v2"}]})))
    sent = await send(None, {"n": "a/b c"}, spec=f"{upstream.url}/d/api", base_url=None, auth=KEY)
    assert (sent.target, sent.headers["x-api-key"]) == ("/v2/f/a%2Fb%20c", SECRET)


async def test_the_innermost_server_counts_and_base_url_replaces_them_all(attach, upstream, other):
    def at(path):
        variables = {"port": {"default": other.port}, "path": {"enum": [path, "x"]}}
        return {"servers": [{"url": "http://127.0.0.1:{port}/{path}/", "variables": variables}]}

    paths = {"/a": {"get": {}}, "/b": {"get": {}} | at("path"), "/c": {"get": at("op")} | at("no")}
    for base_url in (None, f"{upstream.url}/base/?v=1"):
        kit = await attach(document(paths, **at("root")), base_url=base_url)
        for tool in kit.tools:
            await kit.call(tool.name)
    assert [sent.target for sent in other.received] == ["/root/a", "/path/b", "/op/c"]
    assert [sent.target for sent in upstream.received] == [f"/base/{n}?v=1" for n in "abc"]


async def test_swagger_has_a_host_and_a_base_path(send, upstream):
    root = {"host": f"127.0.0.1:{upstream.port}", "basePath": "v1", "schemes": ["ws", "HTTP"]}
    assert (await send(operation(version="2.0", root=root), base_url=None)).target == "/v1/f"


@pytest.mark.parametrize("url", ["/v2", "http://{tenant}.invalid", "ftp://a.invalid", ""])
async def test_a_file_without_a_whole_server_needs_base_url(attach, url):
    with pytest.raises(ConfigError, match="Set `base_url`"):
        await attach(operation(root={"servers": [{"url": url}]}), base_url=None)


@pytest.mark.parametrize("secrets", [{"auth": KEY}, {"headers": {"x-key": SECRET}}])
async def test_a_fetched_document_cannot_send_credentials_on(attach, upstream, other, secrets):
    elsewhere = {"servers": [{"url": other.url}]}
    settings = {"spec": f"{upstream.url}/api", "base_url": None}
    upstream.script.append(Answer(body=operation(root=elsewhere)))
    with pytest.raises(ConfigError, match=f"send credentials on to {other.url}"):
        await attach(**settings, **secrets)

    upstream.default = lambda _: Answer(body=document({"/a": {"get": {}, "put": elsewhere}}))
    kit = await attach(**settings, **secrets)
    assert [tool.name for tool in kit.tools] == ["a.get"]
    assert kit.warnings[0].startswith("Skipped PUT /a")
    kit = await attach(**settings)
    assert len(kit.tools) == 2 and f"sends calls to 127.0.0.1:{other.port}" in kit.warnings[0]


async def test_the_documents_host_gets_credentials_only_if_it_is_the_apis(attach, upstream, other):
    for server in (upstream, other):
        server.script.append(Answer(body=operation()))
        await attach(spec=f"{server.url}/api", auth={"token": SECRET})
    assert upstream.last.headers["authorization"] == f"Bearer {SECRET}"
    assert SECRET not in str(other.last.headers)


async def test_a_fetched_document_reads_only_from_its_own_host(attach, upstream, other, tmp_path):
    item = operation()["paths"]["/f"]
    (file := tmp_path / "f.json").write_text(json.dumps(item))
    places = [file.as_uri(), str(file), f"{other.url}/f.json", "parts/f.json"]
    api = document({f"/{at}": {"$ref": place} for at, place in enumerate(places)})
    served = {"/d/api": Answer(body=api), "/d/parts/f.json": Answer(body=item)}
    upstream.default = lambda request: served.get(request.target, Answer(404))
    settings = {"spec": f"{upstream.url}/d/api", "spec_folder": str(tmp_path)}
    kit = await attach(**settings)
    assert [tool.description for tool in kit.tools] == ["GET /3"]
    assert (len(kit.warnings), other.received) == (3, [])

    served["/d/parts/f.json"] = Answer(503)
    with pytest.raises(ConfigError, match="HTTP 503"):
        await attach(**settings)


def serve(server, answers):
    server.default = lambda request: answers.get(request.target, Answer(404))


def moved(location):
    return Answer(302, headers={"location": location})


async def test_references_and_servers_start_from_where_a_redirect_led(send, upstream):
    api = document({"/f": {"$ref": "part"}}, servers=[{"url": "live"}])
    answers = {
        "/latest": moved("/v2/api"),
        "/v2/api": Answer(body=api),
        "/v2/part": moved("/parts/f"),
        "/parts/f": Answer(body={"$ref": "item"}),
        "/parts/item": Answer(body=operation()["paths"]["/f"]),
        "/v2/live/f": Answer(),
    }
    serve(upstream, answers)
    await send(None, spec=f"{upstream.url}/latest", base_url=None, auth={"token": SECRET})
    assert [sent.target for sent in upstream.received] == list(answers)
    assert upstream.last.headers["authorization"] == f"Bearer {SECRET}"


async def test_a_redirect_earns_its_host_no_credentials(attach, upstream, other):
    api = document({"/f": {"$ref": "part"}}, servers=[{"url": "/v2"}])
    serve(upstream, {"/api": moved(f"{other.url}/d/api")})
    serve(other, {"/d/api": Answer(body=api), "/d/part": Answer(body=operation()["paths"]["/f"])})
    settings = {"spec": f"{upstream.url}/api", "auth": {"token": SECRET}}
    with pytest.raises(ConfigError, match=f"send credentials on to {other.url}/v2"):
        await attach(**settings, base_url=None)
    for base_url in (upstream.url, other.url):
        assert len((await attach(**settings, base_url=base_url)).tools) == 1
    assert not any(SECRET in str(sent.headers) for sent in other.received)

    kit = await attach(spec=settings["spec"], base_url=None)
    assert f"sends calls to 127.0.0.1:{other.port}" in kit.warnings[0]


async def test_only_the_operator_names_a_file(attach):
    with pytest.raises(ConfigError, match="Only the operator"):
        await attach(operation(), trusted=False)


SCHEMES = {
    "oauth": {"type": "oauth2"},
    "bearer": {"type": "http", "scheme": "Bearer"},
    "head": api_key("header", "X-Token"),
    "query": api_key("Query", "k"),
    "cookie": api_key("cookie", "sid"),
}


@pytest.mark.parametrize(
    ("schemes", "security", "auth", "place"),
    [
        (SCHEMES, None, KEY, f"X-Token: {SECRET}"),
        (SCHEMES, [{"oauth": []}, {"query": []}], KEY, f"/f?k={SECRET}"),
        (SCHEMES, None, KEY | {"location": "cookie"}, f"cookie: sid={SECRET}"),
        (SCHEMES, None, KEY | {"name": "k"}, f"/f?k={SECRET}"),
        (SCHEMES, None, KEY | {"name": "x-mine"}, f"x-mine: {SECRET}"),
        (SCHEMES, [{"oauth": []}], KEY, f"X-Token: {SECRET}"),
        (SCHEMES, [{"bearer": []}], KEY, f"authorization: Bearer {SECRET}"),
        ({"h": api_key("header", "Host"), "n": api_key("header", "a b")}, None, KEY, "x-api-key"),
    ],
)
async def test_the_security_scheme_places_an_api_key(send, schemes, security, auth, place):
    sent = await send(secured(schemes, security=security), auth=auth)
    seen = f"{sent.target}\n{sent.headers}"
    assert place in seen and seen.count(SECRET) == 1


async def test_a_caller_cannot_replace_credentials(attach, upstream):
    headers = ["Authorization", "x_token", "X-Tenant", "Host", "Cookie", "X-HTTP-Method-Override"]
    parameters = [parameter(name, "header", required=True) for name in headers]
    parameters += [
        parameter("k"),
        parameter("sid", "cookie"),
        parameter("q"),
        parameter("c", "cookie"),
    ]
    api = secured(SCHEMES, parameters=parameters, security=[{"query": []}])
    kit = await attach(api, auth=KEY, headers={"x-tenant": "ours"})
    assert list(kit.tools[0].input_schema["properties"]) == ["q", "c"]
    assert (await kit.call("t.op", {"Authorization": "mine"})).error_code == "INVALID_ARGUMENTS"

    mine = dict.fromkeys(("k", "K[]", "access_token", "_method"), "mine")
    await kit.call("t.op", {"q": mine | {"a": 1}, "c": {"sid": "mine", "b": 2}})
    sent = upstream.last
    assert (sent.target, sent.headers["cookie"]) == (f"/f?a=1&k={SECRET}", "b=2")


async def test_credentials_do_not_follow_a_redirect_to_another_host(send, upstream, other):
    upstream.script += [Answer(302, headers={"location": f"{other.url}/there"})] * 2
    listed = other.url.removeprefix("http://")
    with pytest.raises(ToolCallError, match=f'add "{listed}" to its setting `network`'):
        await send(secured(SCHEMES), auth=KEY)
    await send(secured(SCHEMES), auth=KEY, network=listed)
    assert SECRET in str(upstream.last.headers)
    assert other.last.target == "/there" and SECRET not in str(other.last.headers)


async def test_a_token_that_is_declared_as_a_parameter_comes_from_auth(attach):
    ours = {"name": "token", "in": "formData", "description": "Authentication token. Any scope."}
    page = {"name": "token", "in": "query", "description": "The next page."}
    api = operation(method="post", version="2.0", parameters=[ours, page])
    for auth, arguments in (({"token": SECRET}, ["token"]), ({}, ["token", "body"])):
        (tool,) = (await attach(api, auth=auth)).tools
        assert list(tool.input_schema["properties"]) == arguments
