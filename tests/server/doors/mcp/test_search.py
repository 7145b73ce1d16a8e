from tests.server.doors.mcp.clients import Person, text_of

THREE = ["search_tools", "read_tool", "call_tool"]


async def test_the_search_mode_lists_three_tools_that_reach_all_the_others(connect):
    async with connect(query="?mode=search") as client:
        tools = (await client.list_tools()).tools
        found = await client.call_tool("search_tools", {"query": "shine the brass", "limit": 1})
        (match,) = found.structured_content["tools"]
        read = await client.call_tool("read_tool", {"name": match["name"]})
        result = await client.call_tool(
            "call_tool", {"name": match["name"], "arguments": {"times": 2}}
        )
    assert [tool.name for tool in tools] == THREE
    assert "studio" in tools[0].description
    assert match == {
        "name": "studio__polish",
        "description": "Make brass shine.",
        "side_effects": "none",
    }
    assert "times" in read.structured_content["inputSchema"]["properties"]
    assert text_of(result) == "shinyshiny"


def test_a_deferred_tool_is_not_listed_but_the_means_to_find_it_are(wire):
    names = [tool["name"] for tool in wire().post("tools/list").json()["result"]["tools"]]
    assert names[:3] == THREE
    assert "studio__add" in names
    assert "studio__polish" not in names
    assert wire().call("studio__polish")["isError"] is False


def test_search_shows_nothing_that_the_role_may_not_call(wire, user):
    client = wire(key=user("adder").key)
    everything = client.call("search_tools")["structuredContent"]
    assert [tool["name"] for tool in everything["tools"]] == ["studio__add"]
    assert client.call("search_tools", {"query": "brass"})["structuredContent"]["tools"] == []
    for tool, code in (("read_tool", "UNKNOWN_TOOL"), ("call_tool", "DENIED")):
        assert client.call(tool, {"name": "studio__polish"})["content"][0]["text"].startswith(code)


def test_bad_arguments_to_the_three_are_results_that_name_the_fault(wire):
    for tool, arguments, fault in [
        ("search_tools", {"limit": 0}, "limit"),
        ("search_tools", {"query": [0] * 10_000}, "10,000 keys and values"),
        ("call_tool", {"name": "studio__add", "arguments": {"a": "x" * 20_000}}, "studio.add"),
        ("read_tool", {}, "name"),
        ("call_tool", {"name": "studio__add", "args": {}}, "args"),
        ("call_tool", {"name": "studio__add", "arguments": "a=1"}, "must be an object"),
        ("call_tool", {"name": "call_tool"}, "No tool"),
        ("call_tool", [], "must be an object"),
    ]:
        result = wire().call(tool, arguments)
        assert result["isError"]
        assert fault in result["content"][0]["text"]


async def test_call_tool_asks_for_approval_as_a_direct_call_does(connect, tag, count):
    person = Person("decline", "accept")
    call = {"name": "studio__wipe", "arguments": {"tag": tag}}
    async with connect(query="?mode=search", elicitation_callback=person) as client:
        results = [await client.call_tool("call_tool", call) for _ in range(2)]
    assert [result.is_error for result in results] == [True, False]
    assert count() == 1


def test_an_unknown_mode_is_refused(wire):
    client = wire()
    client.url += "?mode=serch"
    assert "mode=search" in client.post("tools/list").json()["error"]["message"]


def test_a_call_to_an_unknown_tool_counts_against_the_rate_limit(wire, user):
    client = wire(key=user("rationed").key)
    results = [client.call("call_tool", {"name": "absent"}), client.call("absent")]
    codes = [result["_meta"]["toolcrib/call"]["error_code"] for result in results]
    assert codes == ["UNKNOWN_TOOL", "RATE_LIMITED"]
