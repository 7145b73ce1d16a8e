import json

import pytest

from tests.support.waiting import eventually_async
from tests.workers.toolkits.sources.mcp.scripted import READ, TOOLS, tool
from tests.workers.toolkits.sources.mcp.servers import HttpScript
from toolcrib_worker import ConfigError
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sources import mcp
from toolcrib_worker.toolkits.sources._mcp import _lists, _session


def names(kit):
    return [each.name for each in kit.tools]


async def test_a_tool_with_an_invalid_schema_is_skipped_with_the_reason(source):
    tools = [
        tool("bad", inputSchema={"type": "object", "properties": {"n": {"type": "whole"}}}),
        tool("far", inputSchema={"$ref": "other.json"}),
        tool("look", READ),
        tool("look", description="A second of that name."),
        tool("odd", outputSchema="text"),
        "no tool at all",
        tool("deep", inputSchema={"default": json.loads("[" * 400 + "]" * 400)}),
    ]
    async with source(tools=tools) as kit:
        assert names(kit) == ["look", "odd"]
        assert (await kit.call("look")).success
    assert [each.partition(":")[0] for each in kit.warnings] == [
        f"Skipped {label}" for label in ('"bad"', '"far"', '"look"', "tool 6", '"deep"')
    ]
    assert "input schema is not valid" in kit.warnings[0]


@pytest.mark.parametrize("loop", [False, True], ids=["ending", "repeating"])
async def test_tools_that_come_two_to_a_page_are_all_read(source, loop):
    async with source(tools=[tool(f"t{n}") for n in range(5)], page=2, loop=loop) as kit:
        assert (names(kit), kit.warnings) == (["t0", "t1", "t2", "t3", "t4"], [])


async def test_a_list_past_the_limit_is_refused(remote, monkeypatch):
    monkeypatch.setattr(_lists, "MAX_PAGES", 3)
    remote.page = 1
    with pytest.raises(ConfigError, match="3 pages"):
        async with running(mcp, {"url": remote.url}):
            pass


async def test_annotations_give_side_effects_and_none_means_destructive(remote):
    remote.tools = [
        tool("bare"),
        tool("reads", READ | {"destructiveHint": True}),
        tool("quoted", {"readOnlyHint": "true", "destructiveHint": "false"}),
        tool("adds", {"destructiveHint": False, "idempotentHint": True, "title": "Add"}),
        tool("mails", {"openWorldHint": True}),
    ]
    async with running(mcp, {"url": remote.url}) as kit:
        assert [(t.side_effects, t.destructive, t.idempotent, t.title) for t in kit.tools] == [
            ("write", True, False, ""),
            ("read", False, True, ""),
            ("write", True, False, ""),
            ("write", False, True, "Add"),
            ("external", True, False, ""),
        ]


async def test_names_are_readable_and_distinct_and_lead_back_to_the_servers(remote):
    own = ["k8s-get.pods", "getUser", "get-thing", "get_thing"]
    remote.tools = [tool(name) for name in own]
    async with running(mcp, {"url": remote.url}) as kit:
        assert names(kit)[:2] == ["k8s_get_pods", "get_user"]
        for name in names(kit):
            assert (await kit.call(name)).success
    assert [each["params"]["name"] for each in remote.sent("tools/call")] == own


async def test_the_filter_takes_either_name(remote):
    remote.tools = [tool("getUser", READ), tool("getTeam", READ), tool("getRid"), tool("x", READ)]
    settings = {"include": "get_*", "exclude": "getTeam", "read_only": True}
    async with running(mcp, {"url": remote.url} | settings) as kit:
        assert names(kit) == ["get_user"]


async def test_a_change_of_the_list_passes_through(source):
    async with source() as kit:
        await kit.call("relist", {"tools": [*TOOLS[1:], tool("fresh")]})
        await eventually_async(lambda: "fresh" in names(kit))
        assert "look" not in names(kit)
        assert (await kit.call("fresh")).success


async def test_a_read_that_has_become_a_write_by_a_restart_is_not_sent():
    with HttpScript() as before:
        async with running(mcp, {"url": before.url}) as kit:
            before.tools = [tool("look")]
            before.sessions.clear()
            assert "has changed or dropped this tool" in (await kit.call("look")).error
            assert (before.sent("tools/call"), kit.tools[0].destructive) == ([], True)


async def test_a_lost_session_is_begun_again_without_a_call(remote, monkeypatch):
    monkeypatch.setattr(_session, "_FIRST_DELAY", 0)
    async with running(mcp, {"url": remote.url}) as kit:
        remote.tools = [tool("fresh")]
        remote.sessions.clear()
        remote.broadcast(None)
        await eventually_async(lambda: names(kit) == ["fresh"])


async def test_with_users_tokens_a_server_that_lists_to_anybody_is_listed_at_once(remote):
    settings = {"url": remote.url, "auth": {"provider": "forge"}}
    async with running(mcp, settings, tokens={"forge": "hers"}) as kit:
        assert ("look" in names(kit), kit.warnings, remote.sessions) == (True, [], set())
        assert [each.name for each in kit.tools if each.deferred] == ["load_tools"]
        remote.admits = lambda headers: headers["authorization"] == "Bearer hers"
        assert (await kit.call("write")).success
