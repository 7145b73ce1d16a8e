"""What published servers do that tidy ones do not, and how /mcp passes it on."""

import json

import pytest
from mcp import MCPError
from mcp.server import MCPServer
from mcp_types import ResourceLink

from tests.server.doors.mcp.clients import REVISIONS, Wire, connected
from tests.support.upstream import Answer
from tests.workers.toolkits.sources.mcp.official import READ as READS
from tests.workers.toolkits.sources.mcp.official import served
from tests.workers.toolkits.sources.mcp.scripted import READ, tool
from toolcrib_worker import ConfigError
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sources import mcp

SPAN = {"type": "object", "properties": {"end": {"type": "string", "format": "date-time"}}}


async def test_an_empty_value_in_a_schema_counts_as_left_out(remote):
    inner = {"type": "object", "properties": {"any": [], "o": {"properties": [], "required": None}}}
    schemas = [{"type": "object", "properties": []}, inner, []]
    remote.tools = [tool(f"t{n}", READ, inputSchema=each) for n, each in enumerate(schemas)]
    async with running(mcp, {"url": remote.url}) as kit:
        assert [(await kit.call(each.name)).success for each in kit.tools] == [True] * 3


@pytest.mark.parametrize("count", [1, 3])
async def test_an_empty_cursor_is_a_cursor_and_leads_to_no_loop(remote, count):
    remote.tools, remote.page, remote.loop = [tool(f"t{n}") for n in range(count)], 1, True
    remote.cursor_of = lambda at: "" if at == 1 else str(at)
    async with running(mcp, {"url": remote.url}) as kit:
        assert len(kit.tools) == count


async def test_a_balancers_cookie_goes_with_the_session(remote):
    remote.first_headers = {"set-cookie": "node=b; Path=/"}
    remote.admits = lambda sent: not sent["mcp-session-id"] or sent["cookie"] == "node=b; own=1"
    async with running(mcp, {"url": remote.url, "headers": {"Cookie": "own=1"}}) as kit:
        assert (await kit.call("look")).success


@pytest.mark.parametrize(
    "body", [{"message": "No seat for key-12345678"}, b"No seat for key-12345678"]
)
async def test_a_refusal_gives_the_servers_reason_without_the_secret(upstream, body):
    upstream.default = lambda request: Answer(403, body)
    with pytest.raises(ConfigError, match=r"HTTP 403: No seat for \*\*\*\.$"):
        async with running(mcp, {"url": upstream.url, "auth": {"token": "key-12345678"}}):
            pass


@pytest.fixture
def key(new_key):
    return new_key()


@pytest.fixture
def crib(gateway, key):
    with gateway.client(key, session=False) as client:
        yield client


async def test_what_a_server_says_beside_its_data_reaches_the_client(gateway, key, crib, remote):
    remote.greeting = {"instructions": "Look before you write."}
    remote.tools = [tool("look", READ), tool("closed", READ | {"openWorldHint": False})]
    crib.toolkits.configure("mcp", {"url": remote.url}, name="far")
    script = {"uri": "file:///a.sh", "mimeType": "application/x-sh", "text": "ls"}
    content = [
        {"type": "text", "text": "Hi", "annotations": {"audience": ["user"], "priority": 0.5}},
        {"type": "resource", "resource": script},
    ]
    given = {"content": content, "_meta": {"acme/n": 2**70, "toolcrib/call": {"replayed": True}}}
    wire = Wire(gateway.http_url, REVISIONS[0], key)
    result = wire.call("far__look", {"result": given})
    wire.close()
    assert (result["content"], result["_meta"]["acme/n"]) == (content, 2**70)
    assert list(result["_meta"]["toolcrib/call"]) == ["call_id"]
    for revision in REVISIONS:
        async with connected(gateway.http_url, revision, key=key) as client:
            assert "far__*):\nLook before you write." in client.instructions
            hints = {
                t.name: t.annotations.open_world_hint for t in (await client.list_tools()).tools
            }
            assert (hints["far__look"], hints["far__closed"]) == (True, False)


async def test_output_that_breaks_its_schema_is_delivered_with_a_warning(
    gateway, key, crib, remote
):
    remote.tools = [tool("look", READ, outputSchema=SPAN)]
    crib.toolkits.configure("mcp", {"url": remote.url}, name="far")
    arguments = {"result": {"structuredContent": {"end": None}, "content": []}}
    result = crib.tools.call("far.look", arguments)
    assert (result.success, result.data, "end" in result.warnings[0]) == (True, {"end": None}, True)
    async with connected(gateway.http_url, REVISIONS[0], key=key) as client:
        [listed] = [t for t in (await client.list_tools()).tools if t.name == "far__look"]
        assert "format" not in listed.output_schema["properties"]["end"]
        shown = await client.call_tool("far__look", arguments)
        assert (shown.is_error, shown.content[0].text) == (False, '{"end":null}')


async def test_a_schema_is_listed_as_providers_take_it_and_the_original_decides(
    gateway, key, crib, remote
):
    properties = {"ids[]": {"type": "array"}, "name": {"type": "string"}}
    either = [{"required": ["ids[]"]}, {"required": ["name"]}]
    schema = {"type": "object", "properties": properties, "anyOf": either}
    remote.tools = [tool("look", READ, inputSchema=schema)]
    crib.toolkits.configure("mcp", {"url": remote.url}, name="far")
    async with connected(gateway.http_url, REVISIONS[0], key=key) as client:
        [listed] = [t for t in (await client.list_tools()).tools if t.name == "far__look"]
        assert "anyOf" not in listed.input_schema
        assert list(listed.input_schema["properties"]) == ["ids", "name"]
        assert not (await client.call_tool("far__look", {"ids": "[1]", "name": None})).is_error
        assert (await client.call_tool("far__look", {})).is_error
    [sent] = remote.sent("tools/call")
    me = crib.tools.call("probe.caller").data["user_id"]
    logged, _ = [e for e in crib.runs.entries() if (e.subject, e.user) == ("far.look", me)]
    assert sent["params"]["arguments"] == json.loads(logged.arguments) == {"ids[]": [1]}


def library():
    server = MCPServer("notes", log_level="CRITICAL")
    server.resource("notes://today", name="today")(lambda: "Buy milk")
    server.resource("notes://day/{day}", name="day")(lambda day: day.encode())

    @server.prompt()
    def greet(who: str) -> str:
        return f"Greet {who}"

    @server.tool(annotations=READS, structured_output=False)
    def point() -> ResourceLink:
        return ResourceLink(type="resource_link", uri="notes://today", name="today")

    return server


@pytest.mark.parametrize("revision", REVISIONS)
async def test_resources_and_prompts_are_served_under_the_sources_name(
    gateway, key, crib, revision
):
    with served(library().streamable_http_app()) as url:
        crib.toolkits.configure("mcp", {"url": url}, name="pad")
        crib.toolkits.configure("mcp", {"url": url, "exclude": "mcp.*"}, name="bare")
        assert [t.name for t in crib.tools.list() if t.path.startswith("pad.")] == ["point"]
        async with connected(gateway.http_url, revision, key=key) as client:
            [resource] = (await client.list_resources()).resources
            [link] = (await client.call_tool("pad__point")).content
            assert link.uri == resource.uri == "toolcrib://sources/pad/notes://today"
            assert (await client.read_resource(link.uri)).contents[0].text == "Buy milk"
            [template] = (await client.list_resource_templates()).resource_templates
            day = await client.read_resource(template.uri_template.format(day="abc"))
            assert day.contents[0].blob == "YWJj"
            assert [p.name for p in (await client.list_prompts()).prompts] == ["pad__greet"]
            prompt = await client.get_prompt("pad__greet", {"who": "Bo"})
            assert prompt.messages[0].content.text == "Greet Bo"
            for uri in ("pad/notes://never", "bare/notes://today"):
                with pytest.raises(MCPError):
                    await client.read_resource(f"toolcrib://sources/{uri}")
    assert "pad.mcp.resources.read" in {entry.subject for entry in crib.runs.entries()}


async def test_aliases_are_undone_in_a_quoted_object_and_never_half(gateway, key, crib, remote):
    body = {"type": "object", "properties": {"dry run": {"type": "boolean"}}}
    schema = {"type": "object", "properties": {"body": body}}
    remote.tools = [tool("look", READ, inputSchema=schema)]
    crib.toolkits.configure("mcp", {"url": remote.url}, name="far")
    async with connected(gateway.http_url, REVISIONS[0], key=key) as client:
        assert not (await client.call_tool("far__look", {"body": '{"dry_run":true}'})).is_error
        assert (
            crib.runs.entries(run_id=crib.runs.list()[0].id)[-1].arguments
            == '{"body":{"dry run":true}}'
        )
        both = await client.call_tool("far__look", {"body": {"dry_run": True, "dry run": False}})
        assert both.is_error and "give only the first" in both.content[0].text
