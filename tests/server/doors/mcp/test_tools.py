"""Listing and calling, as the official client sees it."""

import asyncio
import base64

import pytest

from tests.server.doors.mcp.clients import HANDSHAKE, STATELESS, events_in, text_of
from tests.support.waiting import eventually, eventually_async

NUMBERS = '{"big":9007199254740993,"price":1.10,"huge":1e400,"long":123456789012345678901234567890}'


async def listed(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


async def test_tools_are_listed_with_their_schemas_and_annotations(connect):
    async with connect() as client:
        tools = await listed(client)
    add, wipe = tools["studio__add"], tools["studio__wipe"]
    assert (add.title, add.description) == ("Add up", "Add two integers.")
    assert add.input_schema["required"] == ["a", "b"]
    assert (add.annotations.read_only_hint, add.annotations.idempotent_hint) == (True, True)
    assert (wipe.annotations.read_only_hint, wipe.annotations.destructive_hint) == (False, True)
    assert tools["studio__point"].output_schema["properties"] == {"x": {"type": "integer"}}


async def test_data_is_structured_content_that_fits_the_listed_schema(connect):
    oak = {"name": "oak", "branches": [{"name": "twig", "branches": []}]}
    async with connect() as client:
        total = await client.call_tool("studio__add", {"a": 1, "b": 2})
        point = await client.call_tool("studio__point")
        forest = await client.call_tool("studio__forest")
        name = await client.call_tool("Greet")
    assert (total.structured_content, text_of(total)) == ({"result": 3}, "3")
    assert (point.structured_content, text_of(point)) == ({"x": 1}, '{"x":1}')
    assert forest.structured_content == {"result": [oak, {"name": "elm", "branches": []}]}
    assert text_of(name) == "studio"


async def test_every_kind_of_content_arrives(connect):
    async with connect() as client:
        result = await client.call_tool("studio__gallery")
    data, text, image, audio, table, binary, link = result.content
    assert (data.text, text.text) == ('{"shown":6}', "Look.")
    assert (base64.b64decode(image.data), image.mime_type) == (b"picture", "image/png")
    assert (audio.type, base64.b64decode(audio.data)) == ("audio", b"sound")
    assert (table.resource.uri, table.resource.text) == ("toolcrib://files/my%20table.csv", "a,b")
    assert base64.b64decode(binary.resource.blob) == b"\xff"
    assert (link.type, link.uri) == ("resource_link", "https://example.com/a")


def test_an_older_revision_gets_only_the_content_that_it_knows(wire):
    kinds = {
        block["type"] for block in wire("2024-11-05").begin().call("studio__gallery")["content"]
    }
    assert kinds == {"text", "image", "resource"}


async def test_a_failure_is_a_result_with_its_code_data_and_content(connect):
    async with connect() as client:
        result = await client.call_tool("studio__smudge")
        invalid = await client.call_tool("studio__add", {"a": "one", "b": 2})
    assert result.is_error
    assert text_of(result) == 'TOOL_ERROR: It smudged.\n{"line":3}'
    assert (result.structured_content, result.content[-1].type) == ({"line": 3}, "image")
    assert result.meta["toolcrib/call"]["retryable"] is True
    assert text_of(invalid).startswith("INVALID_ARGUMENTS: Invalid arguments for studio.add. a:")


async def test_a_write_whose_output_misfits_says_that_it_ran(connect):
    async with connect() as client:
        result = await client.call_tool("studio__misreport")
    assert text_of(result).startswith("The call completed, so do not repeat it.")
    assert result.structured_content is None


def test_a_stream_without_end_is_stopped_once_a_model_has_enough(wire):
    *_, cut, stopped = (block["text"] for block in wire().call("studio__flood")["content"])
    assert cut.startswith("Cut to fit 40,000") and "stopped early" in stopped


def test_numbers_keep_their_digits_both_ways(wire, revision):
    client = wire(revision).begin()
    direct = client.post("tools/call", name="studio__echo", arguments_json=NUMBERS)
    wrapped = f'{{"name":"studio__echo","arguments":{NUMBERS}}}'
    searched = client.post("tools/call", name="call_tool", arguments_json=wrapped)
    for response in (direct, searched):
        assert f'"structuredContent":{NUMBERS}' in response.text
        assert response.json()["result"]["content"][0]["text"] == NUMBERS


def test_a_key_given_twice_is_refused(wire, revision, tag, count):
    twice = f'{{"tag":"other","tag":"{tag}","forms":[]}}'
    response = wire(revision).post("tools/call", name="studio__interview", arguments_json=twice)
    assert "appears twice" in response.json()["result"]["content"][0]["text"]
    assert count() == 0


def test_line_breaks_in_a_tools_json_do_not_break_the_stream(wire):
    params = {"arguments": {"text": '{\r\n\r\n"a":\n\n1}'}, "_meta": {"progressToken": 7}}
    progress, answer = events_in(wire().post("tools/call", name="studio__raw", **params))
    assert progress["params"] == {"progressToken": 7, "progress": 1}
    assert answer["result"]["structuredContent"] == {"a": 1}


async def test_progress_rises_and_arrives_before_the_result(connect):
    heard = []

    async def note(*progress):
        heard.append(progress)

    async with connect() as client:
        await client.call_tool("studio__narrate", progress_callback=note)
    assert heard == [(1, 2, "step 1"), (2, 2, "step 2")]


def test_log_lines_come_only_at_the_level_asked_for(wire, revision):
    client = wire(revision).begin()

    def heard(level):
        if revision == HANDSHAKE:
            client.post("logging/setLevel", level=level)
        meta = {"io.modelcontextprotocol/logLevel": level} if revision == STATELESS else {}
        response = client.post("tools/call", name="studio__narrate", _meta=meta)
        return [event["params"]["data"] for event in events_in(response) if "method" in event]

    assert client.call("studio__narrate")["isError"] is False
    assert heard("info") == ["tidying", "low on ink"]
    assert heard("warning") == ["low on ink"]


async def test_cancelling_a_request_cancels_its_tool(connect, tag, count):
    async with connect() as client:
        calling = asyncio.create_task(client.call_tool("studio__wait", {"tag": tag}))
        await eventually_async(lambda: count("began"))
        calling.cancel()
        await eventually_async(lambda: count("cancelled"))
        assert not (await client.call_tool("studio__point")).is_error


def test_hanging_up_cancels_the_tool(wire, revision, tag, count):
    client = wire(revision, can_be_asked=True).begin()
    with client.send_and_leave("tools/call", name="studio__wait", arguments={"tag": tag}):
        eventually(lambda: count("began"))
    eventually(lambda: count("cancelled"))


async def test_a_role_lists_and_calls_only_what_it_allows(connect, user):
    async with connect(key=user("adder").key) as client:
        assert list(await listed(client)) == ["studio__add"]
        denied = await client.call_tool("studio__point")
        unknown = await client.call_tool("studio__poin")
    assert text_of(denied).startswith("DENIED")
    assert "studio__point" not in text_of(unknown)


def test_calls_are_audited_even_if_the_tool_is_unknown(wire, me):
    done, unknown = wire().call("studio__point"), wire().call("studio.point")
    assert 'Did you mean "studio__point"?' in unknown["content"][0]["text"]
    rows = [me.runs.find_call(r["_meta"]["toolcrib/call"]["call_id"])[0] for r in (done, unknown)]
    assert [row.outcome for row in rows] == ["ok", "UNKNOWN_TOOL"]


async def test_the_session_header_limits_a_client_to_that_sessions_tools(connect, me):
    with me.session(toolkits=[{"use": "resources", "tools": ["get"]}], inherit=False) as turn:
        async with connect(headers={"Toolcrib-Session": turn.id}) as client:
            names = [name for name in await listed(client) if name.startswith("resources")]
            other = await client.call_tool("resources__list")
    assert names == ["resources__get"]
    assert text_of(other).startswith("UNKNOWN_TOOL")


@pytest.mark.parametrize("region", ["eu", "é" * 20_000], ids=["short", "long"])
def test_a_parameters_header_must_agree_with_the_argument(wire, region):
    def call(header, region=region):
        headers = {"Mcp-Param-Region": header}
        return wire().call("studio__route", {"region": region}, headers=headers)

    assert call("eu", "eu")["isError"] is False
    assert call("us")["code"] == -32020
