"""Two real gateways on one PostgreSQL store. `far` reaches it through a relay that can fail."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from grpc import StatusCode

from tests.server.pool.by_hand import Host, plugin
from tests.support.oauth import LocalOAuth, browse
from tests.support.overseen import CONFIG, LEDGER
from tests.support.plugins import without_built_ins
from tests.support.probing import PROBE, data, is_gone, worker_address
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from toolcrib import AuthenticationError, SessionExpiredError, UnavailableError
from toolcrib_server.store.sealing import new_secret_key
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

PLUGINS = [LEDGER, PROBE, Path(__file__).parent / "plugins" / "surroundings.py"]
BALANCER = "http://127.0.0.1:1"
"""Never dialled: each test picks the replica."""
KEYS = {"TOOLCRIB_SECRET_KEY": new_secret_key(), "TOOLCRIB_ADMIN_KEY": new_secret_key()}
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def shared(postgres_server):
    with postgres_server.new_database() as database:
        yield database


@pytest.fixture(scope="module")
def relay(shared):
    with Proxy(f"{shared.host}:{shared.port}") as proxy:
        yield proxy


@pytest.fixture(scope="module")
def oauth():
    with LocalOAuth() as server:
        yield server


@pytest.fixture(scope="module")
def pair(shared, relay, oauth):
    """They start together, on an empty database."""
    config = CONFIG | {
        "store": "${STORE_URL}",
        "plugins": without_built_ins(),
        "providers": {"forge": oauth.provider()},
        "worker_listen": "127.0.0.1:0",
        "public_url": BALANCER,
    }
    urls = [
        shared.url,
        replace(shared, host="127.0.0.1", port=relay.port).url + "&connect_timeout=2",
    ]
    gateways = [
        LocalGateway(plugins=PLUGINS, config=config, env=KEYS | {"STORE_URL": url}) for url in urls
    ]
    with ExitStack() as stack:
        with ThreadPoolExecutor() as threads:
            list(threads.map(stack.enter_context, gateways))
        yield gateways
    assert not any(shared.password in each.log or "Traceback" in each.log for each in gateways)


@pytest.fixture
def user(pair):
    """Makes a user, and gives their client on each replica."""

    def make(role="admin"):
        key = pair[0].add_user(name := f"{role}{next(_numbers)}", role)
        options = {"session": False, "on_approval": None, "reconnect_timeout": 0}
        both = [clients.enter_context(gateway.client(key, **options)) for gateway in pair]
        for client in both:
            client.name = name
        return both

    with ExitStack() as clients:
        yield make


def names(crib):
    return {tool.path.partition(".")[0] for tool in crib.tools.list()}


def works(crib):
    try:
        return crib.toolkits.list()
    except UnavailableError:
        return False


def test_the_next_request_on_the_other_replica_sees_a_configuration(user):
    both = user()
    for (here, there), name in zip([both, both[::-1]], ["north", "south"], strict=True):
        assert name not in names(there)
        here.toolkits.configure("ledger", {"branch": name}, name=name, scope="user")
        assert name in names(there)
        here.toolkits.unconfigure(name)
        assert name not in names(there)


@pytest.mark.parametrize("change", ["refresh", "unconfigure"])
def test_a_configurations_worker_ends_on_the_other_too(change, user):
    near, far = user()
    for name in ("box", "spare"):
        near.toolkits.configure("locker", {"token": name}, name=name, scope="user")
    box, spare = (data(far, f"{name}.peek")["pid"] for name in ("box", "spare"))
    getattr(near.toolkits, change)("box")
    eventually(lambda: is_gone(box))
    assert data(far, "spare.peek")["pid"] == spare
    kept = [w for w in near.admin.workers() if w.owner == near.name and w.state == "ready"]
    assert len(kept) == (2 if change == "refresh" else 1)


def test_a_session_is_used_and_ended_on_either(user):
    near, far = user()
    with near.session() as turn:
        far._scope.view.session_id = turn.id  # As if a balancer had sent its next request there.
        assert "east" not in names(far)
        turn.toolkits.configure("ledger", {"branch": "east"}, name="east")
        assert data(far, "east.look", {"tag": "a"}) == 1
    with pytest.raises(SessionExpiredError):
        far.tools.list()


def test_an_approval_is_seen_at_once_and_used_once(user):
    (near, far), (admin, _), tag = user("agent"), user(), {"tag": "approved"}
    approval_id = far.tools.call("bank.wipe", tag).approval_id
    admin.approvals.approve(approval_id)
    with ThreadPoolExecutor() as threads:
        results = threads.map(
            lambda crib: crib.tools.call("bank.wipe", tag, approval_id=approval_id), [near, far] * 2
        )
    assert sum(result.success for result in results) == 1
    assert data(near, "bank.times", tag) + data(far, "bank.times", tag) == 1


def test_an_answer_reaches_the_tool_that_asked_on_the_other(user):
    near, far = user("agent")
    with far.tools.stream("bank.deliver") as events:
        near.approvals.answer(next(events).data["id"], {"city": "Oslo"})
        assert list(events) == []
    assert events.result.data == "Oslo/0"


def test_a_revoked_key_ends_a_stream_and_a_deleted_user_a_worker(user):
    (admin, _), (_, revoked), (_, deleted) = user(), user("agent"), user()
    with revoked.tools.stream("bank.deliver") as events:
        next(events)
        admin.admin.revoke_keys(revoked.name)
        with pytest.raises(AuthenticationError):
            revoked.tools.list()
        with pytest.raises(AuthenticationError):
            list(events)
    pid = data(deleted, "probe.pid")
    admin.admin.delete_user(deleted.name)
    with pytest.raises(AuthenticationError):
        deleted.tools.list()
    eventually(lambda: is_gone(pid))


def test_an_oauth_callback_may_land_on_either(pair, user, oauth):
    for gateway in pair:
        near, far = user("agent")
        link = far.connections.start("forge")
        back = oauth.consent(link.url, "ana@forge").removeprefix(BALANCER)
        assert browse(gateway.http_url + back).status_code == 200
        assert far.connections.wait(link.id).status == "connected"
        assert [each.status for each in near.connections.list()] == ["connected"]
        assert {browse(each.http_url + back).status_code for each in pair} == {400}


def test_storage_resources_recordings_and_the_audit_log_are_shared(user):
    near, far = user()
    assert [data(crib, "probe.tally") for crib in (near, far, near)] == [1, 2, 3]
    for text in ("first", "second"):
        near.resources.add("notes.txt", text, scope="user", replace=True)
        assert far.resources.get("notes.txt").content == text
    with near.session(record=True) as run:
        recorded = data(run, "bank.append", {"tag": run.id})
    with far.session(replay=run.id) as replay:
        result = replay.tools.call("bank.append", {"tag": run.id})
    assert (result.data, result.replayed) == (recorded, True)
    assert "bank.append" in [entry.subject for entry in far.runs.entries(run_id=run.id)]
    assert run.id in [each.id for each in far.runs.list()]


def test_a_worker_is_not_given_the_stores_password(user, shared):
    near, _ = user()
    shown = str(data(near, "surroundings.show"))
    assert "PATH=" in shown
    assert not any(secret in shown for secret in (shared.password, *KEYS.values()))


def test_a_revoked_host_token_ends_its_host_on_the_other(pair, user):
    near, far = user()
    with Host(
        worker_address(pair[1]), near.admin.add_host_token("lab", "kit"), plugin("kit")
    ) as host:
        eventually(lambda: "kit" in names(far))
        near.admin.revoke_host_token("lab")
        assert "kit" not in names(far)
        assert host.ending()[0] is StatusCode.UNAUTHENTICATED


def test_a_replica_that_was_cut_off_learns_what_it_missed(pair, user, relay):
    (near, far), (_, deleted) = user(), user()
    pid, token = data(deleted, "probe.pid"), near.admin.add_host_token("shed", "kit")
    with Host(worker_address(pair[1]), token, plugin("kit")) as host:
        eventually(lambda: "kit" in names(far))
        relay.refusing = True
        try:
            relay.cut()
            near.admin.revoke_host_token("shed")
            near.admin.delete_user(deleted.name)
            with pytest.raises(UnavailableError, match="cut off from its store"):
                deleted.tools.list()
        finally:
            relay.refusing = False
        assert host.ending()[0] is StatusCode.UNAUTHENTICATED
    eventually(lambda: is_gone(pid))
    eventually(lambda: works(far))
    assert data(far, "probe.tally") == 1


def test_a_store_that_falls_silent_fails_writes_unrun_and_heals(user, relay):
    _, far = user()
    tag = {"tag": "silence"}
    assert data(far, "bank.append", tag) == 1
    relay.swallowing = True
    try:
        result = far.tools.call("bank.append", tag)
    finally:
        relay.swallowing = False
    assert (result.error_code, result.retryable) == ("OVERLOADED", True)
    eventually(lambda: works(far))
    assert data(far, "bank.append", tag) == 2


@pytest.mark.parametrize(
    ("env", "said"),
    [({}, "set TOOLCRIB_SECRET_KEY and TOOLCRIB_ADMIN_KEY"), (KEYS, "authentication failed")],
)
def test_a_replica_that_cannot_start_says_why(env, said, shared, tmp_path):
    config = {"store": replace(shared, password="marker-77").url}
    with pytest.raises(UnavailableError, match=said) as caught:
        LocalGateway(config=config, env=env, data_dir=tmp_path).__enter__()
    assert "marker-77" not in str(caught.value)
    assert not list(tmp_path.glob("*.key"))
