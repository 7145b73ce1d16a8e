import pytest

from tests.support.probing import data, in_background, is_gone
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError, PermissionDeniedError

TOKEN = "open-sesame-1234"


def configure(crib, **settings):
    options = {key: settings.pop(key) for key in ("name", "scope") if key in settings}
    return crib.toolkits.configure("locker", {"token": TOKEN} | settings, **options)


def test_tools_appear_once_configured_and_only_for_that_caller(gateway, new_key, crib):
    assert "locker.peek" not in [tool.path for tool in crib.tools.list()]
    assert not crib.toolkits.get("locker").configured
    assert configure(crib, scope="user").status == "ok"
    assert "locker.peek" in [tool.path for tool in crib.tools.list()]
    assert crib.toolkits.get("locker").configured
    with gateway.client(new_key()) as other:
        assert not other.toolkits.get("locker").configured
        assert other.tools.call("locker.peek").error_code == "NOT_CONFIGURED"


def test_two_users_with_equal_settings_get_different_processes(gateway, new_key, crib):
    with gateway.client(new_key()) as other:
        for client in (crib, other):
            configure(client)
        assert data(crib, "peek")["pid"] != data(other, "peek")["pid"]


def test_one_users_sessions_with_equal_settings_share_a_worker(gateway, key, crib):
    configure(crib, label="a", size=2)
    with gateway.client(key) as again:
        again.toolkits.configure("locker", {"size": 2, "label": "a", "token": TOKEN})
        assert data(again, "peek")["pid"] == data(crib, "peek")["pid"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"size": "large"}, "size: should be a valid integer"),
        ({"start": "later"}, "'work', 'refuse'"),
        ({"lable": "x"}, 'Did you mean "label"?'),
        ({"start": "refuse"}, "token: [redacted] was turned down"),
        ({"start": "raise"}, "RuntimeError: no luck with [redacted]"),
        ({"start": "exit"}, 'While starting, the worker for "locker" exited with status 7.'),
    ],
)
def test_a_failed_configure_says_why_and_leaves_the_old_one_serving(gateway, crib, settings, cause):
    configure(crib, label="old")
    reply = configure(crib, **settings)
    assert (reply.status, reply.changed) == ("error", False)
    assert cause in reply.message
    assert TOKEN not in reply.message + gateway.log
    assert data(crib, "peek")["label"] == "old"


def test_mistakes_that_need_no_worker_are_named(crib):
    assert 'Did you mean "locker"?' in crib.toolkits.configure("loker", {}).message
    assert "not valid JSON" in crib.toolkits.configure("locker", '{"token": ').message
    assert "1 MiB" in configure(crib, label="x" * 2**20).message
    assert "lower-case" in configure(crib, name="My Locker").message
    for reserved in ("probe", "pg"):
        assert "reserved" in configure(crib, name=reserved).message


def test_new_settings_take_over_while_the_old_worker_finishes_its_call(crib):
    configure(crib, label="old")
    old = data(crib, "peek")["pid"]
    with crib.tools.stream("linger") as events:
        next(events)
        rest = in_background(list, events)
        configure(crib, label="new")
        assert data(crib, "peek", {"release": True})["label"] == "new"
        rest.result()
    assert events.result.data == "old"
    eventually(lambda: is_gone(old))


def test_ensure_works_only_when_a_given_value_differs(crib):
    assert crib.toolkits.ensure("locker", {"token": TOKEN, "size": 2}).changed
    for same in ({"token": TOKEN}, {"SIZE": "2"}, {"label": "plain"}):
        reply = crib.toolkits.ensure("locker", same)
        assert (reply.status, reply.changed) == ("ok", False)
    assert crib.toolkits.ensure("locker", {"token": "another"}).changed
    assert data(crib, "peek")["token"] == "another"


def test_a_sessions_configuration_hides_the_users_until_it_ends(gateway, key, crib):
    assert configure(crib, label="saved", scope="user").scope == "user"
    with gateway.client(key) as other:
        assert configure(other, label="temporary").scope == "session"
        assert data(other, "peek")["label"] == "temporary"
        assert data(crib, "peek")["label"] == "saved"


def test_scopes_are_guarded(gateway, new_key):
    with gateway.client(new_key("agent"), session=False) as agent:
        with pytest.raises(PermissionDeniedError, match="Only an admin"):
            configure(agent, scope="operator")
        with pytest.raises(InvalidRequestError, match="needs a session"):
            configure(agent, scope="session")


def test_the_tool_list_follows_the_settings(crib):
    reply = configure(crib, label="sealed", extra_tools=2)
    names = [tool.name for tool in crib.tools.list(tags=["secret"])]
    assert reply.status == "ok"
    assert "empty" not in names
    assert names[-2:] == ["drawer.n0", "drawer.n1"]
    assert crib.tools.call("drawer.n1").tool_name == "locker.drawer.n1"


def test_a_warning_from_set_up_is_in_the_reply(crib):
    reply = configure(crib, label="flimsy")
    assert (reply.status, reply.warnings) == ("ok", ["This locker is flimsy."])
    assert "flimsy" in reply.message
