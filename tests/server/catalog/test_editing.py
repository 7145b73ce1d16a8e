import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.probing import data, is_gone
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError, NotFoundError
from toolcrib._formats.shape import Shape
from toolcrib_server.catalog.drafts import has, patched, split_secrets

TOKEN = "marker-3e9d11c0"


@pytest.fixture
def box(crib):
    crib.toolkits.configure("locker", {"TOKEN": TOKEN, "label": "a"}, name="box", scope="user")
    return data(crib, "box.peek")["pid"]


def listed(crib, name):
    return next((each for each in crib.toolkits.configurations() if each.name == name), None)


def test_a_listing_names_secrets_and_never_shows_them(crib, box):
    found = listed(crib, "box")
    assert (found.toolkit, found.scope, found.editable) == ("locker", "user", True)
    assert (found.config, found.secrets) == ({"label": "a"}, ["token"])


def test_an_edit_keeps_the_secret_and_a_bad_one_changes_nothing(crib, box):
    assert crib.toolkits.edit("box", {"size": "huge"}).status == "error"
    assert data(crib, "box.peek")["pid"] == box
    assert crib.toolkits.edit("box", {"Label": None, "size": 2}).status == "ok"
    now = data(crib, "box.peek")
    assert (now["token"], now["label"]) == (TOKEN, "plain")
    assert listed(crib, "box").scope == "user"
    eventually(lambda: is_gone(box))
    with pytest.raises(NotFoundError, match='Did you mean "box"'):
        crib.toolkits.edit("boxx", {})


def test_switching_off_hides_the_tools_and_stops_the_worker(crib, box):
    crib.toolkits.disable("box")
    result = crib.tools.call("box.peek")
    assert (result.error_code, "switched off" in result.error) == ("NOT_CONFIGURED", True)
    assert crib.tools.list(tags=["secret"]) == []
    eventually(lambda: is_gone(box))
    crib.toolkits.enable("box")
    assert data(crib, "box.peek")["token"] == TOKEN


def test_a_toolkit_without_settings_can_be_switched_off_too(crib):
    crib.toolkits.disable("probe")
    assert crib.tools.call("probe.pid").error_code == "NOT_CONFIGURED"
    assert crib.toolkits.unconfigure("probe")
    assert crib.tools.call("probe.pid").success


def test_unconfigure_removes_the_configuration_and_its_worker(crib, box):
    assert [crib.toolkits.unconfigure("box") for _ in range(2)] == [True, False]
    assert listed(crib, "box") is None
    eventually(lambda: is_gone(box))


def test_state_is_saved_without_secrets_and_restored_once_they_are_given(gateway, key, crib, box):
    picks = [
        {"toolkit": "locker", "name": "temp", "config": {"token": TOKEN, "label": "t"}},
        {"toolkit": "probe", "name": "plain", "tools": ["pid"]},
        {"use": "box", "tools": ["peek"]},
    ]
    with crib.session(picks) as turn:
        assert sorted(turn.state.save("chat 1")) == ["box", "plain", "temp"]
    with gateway.client(key) as later, later.session(inherit=False) as turn:
        assert later.state.list() == ["chat 1"]
        first = turn.state.restore("chat 1")
        assert (sorted(first.restored), first.needed) == (["box", "plain"], {"temp": ["token"]})
        assert {tool.path for tool in turn.tools.list()} == {"box.peek", "plain.pid"}
        refused = turn.state.restore("chat 1", {"temp": {"token": "x", "start": "refuse"}})
        assert "turned down" in refused.failed["temp"]
        assert turn.state.restore("chat 1", {"temp": {"Token": "again"}}).needed == {}
        assert data(turn, "temp.peek")["label"] == "t"
        with pytest.raises(InvalidRequestError, match="by configuration"):
            turn.state.restore("chat 1", {"token": "again"})
        assert [later.state.clear("chat 1") for _ in range(2)] == [True, False]


def test_state_is_private_to_its_user(gateway, new_key, crib):
    crib.state.save("mine")
    with gateway.client(new_key()) as other, pytest.raises(NotFoundError):
        other.state.restore("mine")


SHAPE = Shape(
    {
        "properties": {
            "host": {},
            "mirror": {},
            "auth": {"properties": {"user": {}, "key": {"writeOnly": True}}},
            "hooks": {"items": {"properties": {"key": {"writeOnly": True}}}},
        }
    }
)


def test_secrets_are_found_in_objects_lists_urls_and_unknown_keys():
    settings = {
        "host": "h",
        "mirror": "https://u:pw@h/",
        "auth": {"user": "u", "key": "k"},
        "hooks": [{"key": "k"}],
        "renamed": "k",
    }
    public, hidden = split_secrets(SHAPE, settings)
    assert public == {"host": "h", "auth": {"user": "u"}}
    assert hidden == [("mirror",), ("auth", "key"), ("hooks",), ("renamed",)]


keys = st.sampled_from(["host", "auth", "user", "key", "other"])
objects = st.dictionaries(keys, st.recursive(st.text(), lambda v: st.dictionaries(keys, v)))


@given(objects)
def test_what_was_split_off_is_missing_until_it_is_patched_back(settings):
    public, hidden = split_secrets(SHAPE, settings)
    assert not any(has(public, path) for path in hidden)
    assert patched(SHAPE, public, settings) == settings


def test_a_refresh_replaces_the_worker(crib, box):
    reply = crib.toolkits.refresh("box")
    assert (reply.status, reply.changed) == ("ok", False)
    assert f"has {listed(crib, 'box').tool_count} tools" in reply.message
    assert data(crib, "box.peek")["pid"] != box
    eventually(lambda: is_gone(box))
    with pytest.raises(NotFoundError, match='Did you mean "box"'):
        crib.toolkits.refresh("boxx")
