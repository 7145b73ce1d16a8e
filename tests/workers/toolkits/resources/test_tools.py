"""The toolkit through a real gateway, and its functions with a fake context."""

import pytest

from toolcrib import Resource
from toolcrib_worker import ToolError
from toolcrib_worker.testing import FakeContext
from toolcrib_worker.toolkits.resources import _tools


def data(crib, tool, **arguments):
    return crib.tools.call(f"resources.{tool}", arguments).raise_for_error().data


def test_a_model_searches_lists_and_reads_with_nothing_configured(crib):
    crib.resources.add("a.md", "Refunds: 5 días", metadata={"id": 2**70})
    crib.resources.add("b.png", b"\x89PNG", scope="user")
    about = {"name": "a.md", "mime_type": "text/markdown", "size": 16, "metadata": {"id": 2**70}}
    assert data(crib, "search", query="refund") == {
        "matches": [about | {"excerpt": "Refunds: 5 días"}]
    }
    assert data(crib, "list", limit=1) == {"resources": [about], "next_cursor": "a.md"}
    last = data(crib, "list", limit=1, cursor="a.md")
    assert (last["resources"][0]["name"], last["next_cursor"]) == ("b.png", None)
    assert data(crib, "get", name="a.md", limit=13)["next_offset"] == 13
    assert data(crib, "get", name="a.md", offset=13) == about | {"text": "as", "next_offset": None}
    (image,) = crib.tools.call("resources.get", {"name": "b.png"}).content
    assert (image.kind, image.data) == ("image", b"\x89PNG")


def test_a_tool_sees_only_what_the_calls_session_sees(crib):
    crib.resources.add("outer", "x")
    with crib.session(toolkits=[{"use": "resources"}], inherit=False) as turn:
        turn.resources.add("upload", "x")
        assert [each["name"] for each in data(turn, "list")["resources"]] == ["upload"]
    assert 'No resource "upload"' in crib.tools.call("resources.get", {"name": "upload"}).error


def test_the_largest_resource_reaches_a_tool(crib):
    crib.resources.add("big", raw := bytes(8 * 1024 * 1024))
    assert crib.tools.call("resources.get", {"name": "big"}).content[0].data == raw


def test_a_model_lists_reads_and_renders_prompts(crib):
    crib.prompts.add("greet", "Hi {{name}}, {{n}}", description="Greets.")
    about = {"name": "greet", "slots": ["name", "n"], "description": "Greets."}
    assert data(crib, "prompts.list")["prompts"] == [about]
    assert data(crib, "prompts.get", name="greet") == about | {"template": "Hi {{name}}, {{n}}"}
    values = {"name": "{{n}}", "n": 3}
    assert data(crib, "prompts.render", name="greet", values=values) == {"text": "Hi {{n}}, 3"}
    assert '"name", "n"' in crib.tools.call("resources.prompts.render", {"name": "greet"}).error


async def test_a_fake_context_serves_resources_and_prompts():
    tagged = Resource("c", "three", metadata={"team": "finance"})
    ctx = FakeContext(resources={"a": "one", "b": b"\0", "c": tagged}, prompts={"p": "Hi {{x}}"})
    assert [(await ctx.resources.get(name)).content for name in "aab"] == ["one", "one", b"\0"]
    assert [each.name for each in await ctx.resources.list(after="a", limit=1)] == ["b"]
    assert [each["name"] for each in (await _tools.search(ctx, "Finance"))["matches"]] == ["c"]
    assert (await ctx.prompts.list())[0].slots == (await ctx.prompts.get("p")).slots == ["x"]
    assert await ctx.prompts.render("p", {"x": 1}) == "Hi 1"
    with pytest.raises(ToolError, match='value for "x"'):
        await ctx.prompts.render("p")
    with pytest.raises(ToolError, match="No resource"):
        await ctx.resources.get("d")
