"""Install the plugin first: `pip install -e .`"""

import asyncio

import pytest
from notes_plugin import Settings, create, search

from toolcrib_worker import ToolError
from toolcrib_worker.testing import FakeContext, gateway_fixture

gateway = gateway_fixture()


def test_search_wants_every_word():
    ctx = FakeContext(Settings())
    asyncio.run(create(ctx, "Shopping", "Tea and milk"))
    asyncio.run(create(ctx, "Recipe", "Boil the milk"))
    assert [note.title for note in asyncio.run(search(ctx, "MILK tea"))] == ["Shopping"]


def test_a_long_note_is_refused():
    with pytest.raises(ToolError, match="holds 3 characters"):
        asyncio.run(create(FakeContext(Settings(max_chars=3)), "Long", "four"))


def test_notes_are_private_and_outlive_their_session(gateway):
    ana, bo = (gateway.add_user(name, "admin") for name in ("ana", "bo"))
    with gateway.client(ana) as crib:
        made = crib.tools.call("notes.items.create", {"title": "Plan", "text": "Rest"})
        note = made.raise_for_error().data
    with gateway.client(bo) as crib:
        assert crib.tools.call("notes.search").data == []
        assert "no note" in crib.tools.call("notes.items.get", {"id": note["id"]}).error
    with gateway.client(ana) as crib:
        assert crib.tools.call("notes.items.get", {"id": note["id"]}).data == note
        assert crib.tools.call("notes.export").content[0].data == b"# Plan\n\nRest\n"


def test_deleting_can_be_switched_off(gateway):
    with gateway.client() as crib:
        assert crib.tools.call("notes.items.delete", {"id": "none"}).data is False
        assert crib.toolkits.configure("notes", {"allow_delete": False}).status == "ok"
        assert crib.tools.call("notes.items.delete", {"id": "none"}).error_code == "UNKNOWN_TOOL"
