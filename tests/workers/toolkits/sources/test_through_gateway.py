"""Sources behind a real gateway: added, listed, refreshed and removed, by admins and by users."""

import json
from types import SimpleNamespace

import pytest

from tests.support.graphql import GraphqlServer
from tests.support.oauth import LocalOAuth
from tests.support.upstream import Answer, Upstream
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

SDL = "type Query { hello: String  me: String } type Mutation { reset: Int }"
SECRET = "marker-3e8d02f6"
PETS = {
    "openapi": "3.0.3",
    "paths": {"/pets": {verb: {"tags": ["pet"], "operationId": verb} for verb in ("get", "post")}},
}


@pytest.fixture(scope="module")
def api():
    def me(request):
        return oauth.account_of(request.headers["authorization"].removeprefix("Bearer "))

    with LocalOAuth() as oauth, GraphqlServer(SDL, me=me) as server, Upstream() as late:
        late.default = lambda request: Answer(503, b"Back soon")
        yield SimpleNamespace(oauth=oauth, server=server, late=late)


@pytest.fixture(scope="module")
def gateway(api, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    (folder / "api.graphql").write_text(SDL)
    own = {"endpoint": api.server.url, "schema": "api.graphql", "auth": {"provider": "forge"}}
    config = {
        "providers": {"forge": api.oauth.provider()},
        "toolkits": [
            {"toolkit": "graphql", "name": "own", "config": own},
            {"toolkit": "openapi", "name": "late", "config": {"spec": f"{api.late.url}/spec"}},
        ],
        "roles": {"builder": {"allow": ["*"], "hosts": [f"127.0.0.1:{api.server.port}"]}},
    }
    (folder / "toolcrib.yaml").write_text(json.dumps(config))
    with LocalGateway(arguments=[f"--config={folder / 'toolcrib.yaml'}"]) as started:
        yield started


@pytest.fixture(scope="module")
def cli_key(gateway):
    return gateway.admin_key


@pytest.fixture
def run(cli):
    return cli


@pytest.fixture
def admin(gateway):
    with gateway.client() as crib:
        yield crib


def tools_of(crib, name):
    return sorted(tool.name for tool in crib.tools.list() if tool.path.startswith(f"{name}."))


def test_an_upstream_that_is_down_at_start_hides_nothing_and_recovers(api, admin, run):
    assert (len(tools_of(admin, "own")), tools_of(admin, "late")) == (3, [])
    listing = run("sources", "list")
    assert ["late", "openapi", "operator", "0", "failing", f"{api.late.url}/spec"] in listing.table
    assert "HTTP 503" in listing.err
    early = admin.tools.call("late.pet.get")
    assert (early.error_code, early.retryable) == ("WORKER_UNAVAILABLE", True)
    assert "HTTP 503" in early.error
    api.late.default = lambda request: Answer(body=PETS if request.target == "/spec" else ["Rex"])
    eventually(lambda: tools_of(admin, "late"))
    assert "Rex" in admin.tools.call("late.pet.get").data_json
    assert admin.tools.call("late.pet.post").success
    assert [row.outcome for row in admin.runs.inspect(admin.id)][-3:-1] == [
        "APPROVAL_REQUIRED",
        "approved",
    ]
    assert [row[::4] for row in run("sources").table[1:]] == [["late", "on"], ["own", "on"]]
    assert "Change it there" in run("sources", "remove", "late").err


def test_each_caller_brings_their_own_token_and_a_mutation_waits_for_approval(api, gateway, admin):
    with gateway.client(gateway.add_user("ana"), on_approval=None) as ana:
        assert ana.tools.call("own.query.me").error_code == "NOT_CONNECTED"
        for crib, account in ((ana, "ana@forge"), (admin, "root@forge")):
            api.oauth.connect(crib, "forge", account)
            assert crib.tools.call("own.query.me").data == {"me": account}
        api.server.resolved.clear()
        asked = ana.tools.call("own.mutation.reset")
        assert (asked.error_code, api.server.resolved) == ("APPROVAL_REQUIRED", [])
        admin.approvals.approve(asked.approval_id)
        assert ana.tools.call("own.mutation.reset", approval_id=asked.approval_id).success
        assert api.server.resolved == [("reset", {})]
        assert api.oauth.account_of(api.server.last.headers["authorization"][7:]) == "ana@forge"


def test_a_user_attaches_a_source_for_one_turn_within_their_hosts(api, gateway, tmp_path):
    (tmp_path / "api.graphql").write_text(SDL)

    def turn(**settings):
        config = {"endpoint": api.server.url} | settings
        return bo.session([{"toolkit": "graphql", "name": "mine", "config": config}])

    with gateway.client(gateway.add_user("bo", "builder")) as bo:
        with turn() as attached:
            assert attached.tools.call("mine.query.hello").success
        assert tools_of(bo, "mine") == []
        before = len(api.late.received)
        for settings, words in (
            ({"endpoint": api.late.url}, "role's `hosts`"),
            ({"schema": str(tmp_path / "api.graphql")}, "may name a file"),
            ({"auth": {"provider": "forge"}}, "user_settings"),
        ):
            with pytest.raises(InvalidRequestError, match=words), turn(**settings):
                pass
        assert len(api.late.received) == before


def test_adding_replaces_only_a_source_and_tells_a_user_of_their_scope(gateway, run, monkeypatch):
    taken = run("sources", "add", "graphql", "resources", "http://127.0.0.1", "--scope=user")
    assert 'is a configuration of "resources"' in taken.err
    monkeypatch.setenv("TOOLCRIB_KEY", gateway.add_user("cy"))
    assert "--scope user" in run("sources", "add", "graphql", "mine", "http://127.0.0.1").err


def test_a_source_is_added_refreshed_kept_over_a_restart_and_removed(
    api, gateway, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    schema = tmp_path / "shop.graphql"
    schema.write_text("type Query { hello: String  lost: Nowhere }")
    settings = [
        api.server.url,
        "schema=shop.graphql",
        "auth.token=@-",
        "headers.X-Org=marker-7c41e9b0",
    ]
    settings += ["exclude=a*", "exclude=b*"]
    added = run("sources", "add", "graphql", "shop", *settings, stdin=f"{SECRET}\n")
    assert (added.code, "Skipped query.lost" in added.err, '"b*"' in added.err) == (0, True, True)
    assert run("call", "shop.query.hello", "--json").json["data"] == {"hello": "text"}
    sent = api.server.last.headers
    assert (sent["authorization"], sent["x-org"]) == (f"Bearer {SECRET}", "marker-7c41e9b0")

    schema.write_text(SDL)
    assert "has 3 tools" in run("sources", "refresh", "shop").out
    schema.write_text("type Query {")
    failed = run("sources", "refresh", "shop")
    assert (failed.code, "keeps the tools" in failed.err, "Line 1" in failed.err) == (1, True, True)
    api.server.script.append(
        Answer(401, {"errors": [{"message": f"{SECRET} of marker-7c41e9b0?"}]})
    )
    refused = run("call", "shop.query.me", "--json")
    assert "HTTP 401" in refused.json["error"]

    gateway.stop()
    gateway.start()
    requests = len(api.server.received)
    with gateway.client() as admin:
        assert tools_of(admin, "shop") == ["mutation.reset", "query.hello", "query.me"]
        assert len(admin.admin.workers()) == 2  # Those of toolcrib.yaml.
        assert len(api.server.received) == requests
        audit = admin.runs.entries()
    listing = run("sources", "list", "--json")
    assert listing.json[-1]["secrets"] == ["auth.token", "headers.X-Org"]
    assert "HTTP 401" in repr(audit)
    assert "marker-" not in repr([added, failed, refused, listing, audit, gateway.log])

    assert 'Did you mean "shop"' in run("sources", "remove", "shpo").err
    assert run("sources", "remove", "shop").code == 0
    assert run("call", "shop.query.hello").code == 1
