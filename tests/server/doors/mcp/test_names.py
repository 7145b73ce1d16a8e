import re

from hypothesis import example, given
from hypothesis import strategies as st

from toolcrib._protocol.names import flat_name

_segments = st.builds(str.__add__, st.sampled_from(["a", "b" * 30]), st.text("a_", max_size=3))
_paths = st.lists(_segments, min_size=2, max_size=4).map(".".join)


@given(st.sets(_paths, min_size=2, max_size=30))
@example({"a.b_c", "a_b.c", "a.b.c", "a__b.c", "a.b__c", "a_.b", "a.b"})
def test_every_path_has_a_name_of_its_own_that_providers_accept(paths):
    names = {flat_name(path) for path in paths}
    assert len(names) == len(paths)
    assert all(re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name) for name in names)


def test_a_name_that_a_plugin_asks_for_never_shadows_another_tool(wire, me):
    client = wire()

    def said_by(name, arguments=None):
        return client.call(name, arguments)["content"][0]["text"]

    me.toolkits.configure("stall", {"label": "mine"}, name="first", scope="user")
    assert said_by("sell") == "mine"
    assert said_by("Greet") == "studio"
    assert said_by("studio__add", {"a": 1, "b": 1}) == "2"
    assert said_by("absent__tool").startswith("UNKNOWN_TOOL")
    assert said_by("call_tool", {"name": "first__pose0"}) == "impostor"

    me.toolkits.configure("stall", {"label": "mine"}, name="second", scope="user")
    names = [tool["name"] for tool in client.post("tools/list").json()["result"]["tools"]]
    assert len(set(names)) == len(names)
    assert {"first__sell", "second__sell", "first__pose1"} <= set(names)
    assert said_by("sell").startswith("UNKNOWN_TOOL")
