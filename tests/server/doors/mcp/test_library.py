"""Resources, prompts, and being told that lists have changed."""

import asyncio
import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import MCPError

from tests.server.doors.mcp.clients import HANDSHAKE, STATELESS, Person, connected, events_in
from toolcrib import Resource
from toolcrib_server.doors.mcp.library import name_at, uri_of


@given(st.tuples(st.sampled_from(["", "a://", "toolcrib://resources/"]), st.text()).map("".join))
def test_a_resources_uri_leads_back_to_its_name(name):
    assert uri_of(name).isascii()
    assert name_at(uri_of(name)) == name


async def test_resources_are_listed_and_read_by_their_owner_alone(connect, me, user):
    me.resources.add("notes/año 1.md", "# One", description="The first.")
    me.resources.add("s3://bucket/logo.png", b"\x89PNG")
    async with connect() as client:
        text, binary = (await client.list_resources()).resources
        (read,) = (await client.read_resource(text.uri)).contents
        (blob,) = (await client.read_resource(binary.uri)).contents
    assert text.uri == "toolcrib://resources/notes/a%C3%B1o%201.md"
    assert (text.description, text.size, read.text) == ("The first.", 5, "# One")
    assert (binary.uri, base64.b64decode(blob.blob)) == ("s3://bucket/logo.png", b"\x89PNG")
    async with connect(key=user("owner").key) as client:
        assert (await client.list_resources()).resources == []
        with pytest.raises(MCPError, match="No resource"):
            await client.read_resource(text.uri)


def test_a_long_list_comes_in_pages(wire, me):
    me.resources.add_many(Resource(f"{number:04}", "") for number in range(1001))
    first = wire().post("resources/list").json()["result"]
    last = wire().post("resources/list", cursor=first["nextCursor"]).json()["result"]
    assert (len(first["resources"]), first["cacheScope"]) == (1000, "private")
    assert [each["name"] for each in last["resources"]] == ["1000"]
    assert "nextCursor" not in last
    assert "nextCursor" in wire().post("resources/list", cursor="-1").json()["error"]["message"]


async def test_a_prompts_slots_are_its_arguments(connect, me):
    me.prompts.add("greet", "Hello, {{name}}!", description="Say hello.")
    async with connect() as client:
        (prompt,) = (await client.list_prompts()).prompts
        (message,) = (await client.get_prompt("greet", {"name": "Ana"})).messages
        with pytest.raises(MCPError, match='needs a value for "name"'):
            await client.get_prompt("greet")
    assert [(each.name, each.required) for each in prompt.arguments] == [("name", True)]
    assert (message.role, message.content.text) == ("user", "Hello, Ana!")


async def test_a_stateless_client_is_asked_for_the_slots_that_it_left_out(gateway, me):
    me.prompts.add("greet", "{{word}}, {{name}}!")
    options = {"key": me.key, "elicitation_callback": Person({"name": "Bo"})}
    async with connected(gateway.http_url, STATELESS, **options) as client:
        assert (await client.get_prompt("greet", {"word": "Hi"})).messages[
            0
        ].content.text == "Hi, Bo!"


async def test_a_listener_hears_of_the_changes_that_it_asked_about(gateway, me):
    wanted = {"tools_list_changed": True, "resource_subscriptions": [uri_of("a")]}
    async with (
        connected(gateway.http_url, STATELESS, key=me.key) as client,
        client.listen(**wanted) as events,
    ):
        me.prompts.add("unheard", "Text.")
        me.resources.add("a", "Text.")
        me.toolkits.disable("resources")
        async with asyncio.timeout(30):
            heard = {type(await anext(events)).__name__ for _ in range(2)}
    assert heard == {"ToolsListChanged", "ResourceUpdated"}


def test_a_sessions_stream_tells_of_its_own_users_changes(wire, me, user):
    client = wire(HANDSHAKE).begin()
    client.post("resources/subscribe", uri=uri_of("a"))
    with client.listen() as response:
        user("owner").toolkits.disable("resources")
        me.resources.add("a", "Text.")
        me.prompts.add("b", "Text.")
        events = events_in(response)
        heard = {next(events)["method"].removeprefix("notifications/") for _ in range(3)}
    assert heard == {"resources/list_changed", "resources/updated", "prompts/list_changed"}
