"""The official SDK's servers, questions among several callers, users' tokens, and the sandbox."""

import contextlib
import json
import shutil
import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.support.probing import data, in_background
from tests.support.waiting import eventually
from tests.workers.toolkits.sources.mcp import official, scripted
from tests.workers.toolkits.sources.mcp.servers import HttpScript
from toolcrib_worker.testing import LocalGateway

SECRET = "marker-5b1c77e0"
BLUE = {"action": "accept", "content": {"colour": "blue"}}
DECLINED = {"action": "decline"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    shutil.copy(scripted.__file__, folder / "script.py")
    (folder / "server.py").write_text("import script\nscript.main()\n")
    (folder / ".env").write_text("private")
    (folder / "stdio").mkdir()
    with contextlib.ExitStack() as stack:
        shared, locked = (stack.enter_context(HttpScript()) for _ in range(2))
        shared.admits = lambda headers: len(shared.headers) > 1
        locked.admits = lambda headers: headers["authorization"] in ("Bearer ana", "Bearer bo")
        local = {"command": sys.executable, "args": ["server.py", "stdio", 80]}
        sources = {
            "local": local | {"env": {"KEY": SECRET, "DEBUG": True}},
            "shared": {"url": shared.url},
            "locked": {"url": locked.url, "auth": {"provider": "keyed"}},
            "new_http": {"url": stack.enter_context(official.over_http(stateless=True))},
            "old_http": {"url": stack.enter_context(official.over_http(stateless=False))},
        }
        config = {
            "sandbox": "required",
            "providers": {"keyed": {"kind": "api_key"}},
            "plugins": [{"name": "sources", "env": ["FOR_ANOTHER=1"]}],
            "toolkits": [{"toolkit": "mcp", "name": n, "config": c} for n, c in sources.items()],
        }
        (folder / "toolcrib.yaml").write_text(json.dumps(config))
        arguments = [f"--config={folder / 'toolcrib.yaml'}"]
        gateway = stack.enter_context(LocalGateway(arguments=arguments, env={"OURS": "1"}))
        keys = {name: gateway.add_user(name, "admin") for name in ("ana", "bo")}
        yield SimpleNamespace(
            gateway=gateway, folder=folder, keys=keys, locked=locked, shared=shared
        )


@pytest.fixture(scope="module")
def gateway(site):
    return site.gateway


@pytest.fixture(scope="module")
def cli_key(gateway):
    return gateway.admin_key


@pytest.fixture
def admin(gateway):
    with gateway.client() as crib:
        yield crib


def _person(name):
    @pytest.fixture(name=name)
    def client(site):
        def answer(question):
            crib.asked.append(question.message)
            return {"colour": "blue"}

        with site.gateway.client(site.keys[name], on_elicit=answer) as crib:
            crib.asked = []
            yield crib

    return client


ana, bo = map(_person, ["ana", "bo"])


def tools_of(crib, name):
    return {tool.name for tool in crib.tools.list() if tool.path.startswith(f"{name}.")}


@pytest.mark.parametrize("name", ["new_http", "old_http"])
def test_the_official_sdks_server(ana, name):
    try_the_official_server(ana, name)


def try_the_official_server(ana, name):
    def happened():
        return data(ana, f"{name}.facts")["happened"]

    eventually(lambda: tools_of(ana, name))
    revision = "2026-07-28" if name.startswith("new") else "2025-11-25"
    assert data(ana, f"{name}.facts")["revision"] == revision
    assert data(ana, f"{name}.add", {"a": 2**53, "b": 1}) == {"result": 2**53 + 1}
    text, image = ana.tools.call(f"{name}.region", {"name": "Zürich"}).raise_for_error().content
    assert (text.text, image.data) == ("Zürich", b"\x89PNG")

    assert data(ana, f"{name}.paint") == {"result": "blue"}
    assert (ana.asked, happened()) == (["Which colour?"], ["painted blue"])

    with ana.tools.stream(f"{name}.wait") as events:
        assert next(iter(events)).data == {"progress": 1, "total": 2, "message": "waiting"}
    eventually(lambda: "cancelled" in happened())

    if name.startswith("new"):
        data(ana, f"{name}.grow")
        eventually(lambda: "sum" in tools_of(ana, name))


@pytest.fixture
def recovered(admin):
    eventually(lambda: tools_of(admin, "shared"))


def test_a_server_that_is_down_at_start_recovers_by_itself(site, admin, recovered):
    assert '"shared" does not work yet' in site.gateway.log
    assert admin.tools.call("shared.look").success


def test_without_settings_it_is_configured_for_nobody(admin):
    assert "mcp" not in [each.name for each in admin.toolkits.configurations()]


def test_a_caller_who_cannot_be_asked_declines_and_is_told(admin, recovered):
    result = admin.tools.call("shared.ask")
    assert result.data["result"] == DECLINED
    assert "cannot be asked" in result.content[0].text


@pytest.mark.parametrize(
    ("name", "aside", "answer"),
    [("shared", False, BLUE), ("shared", True, DECLINED), ("local", False, DECLINED)],
    ids=["on its own stream", "on the shared stream", "over stdio"],
)
def test_among_two_calls_a_question_reaches_its_own_or_nobody(
    ana, bo, recovered, name, aside, answer
):
    assert data(ana, f"{name}.ask", {"aside": aside})["result"] == BLUE
    anas, bos = [], []
    waiting = in_background(bo.tools.call, f"{name}.wait", {"note": "b"}, on_event=bos.append)
    eventually(lambda: bos)
    asked = data(ana, f"{name}.ask", {"aside": aside, "note": "a"}, on_event=anas.append)
    data(ana, f"{name}.release")
    assert (asked["result"], waiting.result().success, bo.asked) == (answer, True, [])
    assert [event.data["message"] for event in bos] == ["b"]
    assert "b" not in [event.data["message"] for event in anas]


def test_a_cancelled_calls_question_does_not_reach_the_next_caller(site, ana, bo, recovered):
    with ana.tools.stream("shared.wait", {"note": "a", "then_ask": True, "aside": True}) as events:
        next(iter(events))
    eventually(lambda: site.shared.sent("notifications/cancelled"))
    bos = []
    waiting = in_background(bo.tools.call, "shared.wait", {"note": "b"}, on_event=bos.append)
    eventually(lambda: bos)
    site.shared.released.release()  # Ana's call has waited longest.
    eventually(lambda: "decline" in site.shared.received[-1])
    site.shared.released.release()
    assert (waiting.result().success, bo.asked) == (True, [])


def test_a_users_token_loads_the_tools_and_a_cold_worker_keeps_them(site, admin, ana, bo):
    assert tools_of(ana, "locked") == {"load_tools"}
    assert ana.tools.call("locked.load_tools").error_code == "NOT_CONNECTED"
    ana.connections.set_api_key("keyed", "ana")
    assert "write" in data(ana, "locked.load_tools")
    known = tools_of(ana, "locked")
    assert known == {each["name"] for each in scripted.TOOLS}

    refused = bo.tools.call("locked.write")
    assert (refused.error_code, refused.outcome_unknown) == ("NOT_CONNECTED", False)
    assert tools_of(ana, "locked") == known
    bo.connections.set_api_key("keyed", "bo")
    for crib, token in ((bo, "bo"), (ana, "ana")):
        data(crib, "locked.write")
        assert site.locked.headers[-1]["authorization"] == f"Bearer {token}"
    assert len(site.locked.sent("tools/call")) == len(site.locked.sessions) == 2


def test_a_program_has_its_own_environment_and_its_code_and_no_more(site, admin):
    facts = data(admin, "local.facts")
    env, private = facts["env"], site.folder / ".env"
    assert (env["KEY"], env["DEBUG"], facts["args"]) == (SECRET, "true", ["stdio", "80"])
    assert not [name for name in env if name.startswith(("OURS", "FOR_", "TOOLCRIB", "PYTHON"))]
    assert env["HOME"] == facts["cwd"]
    assert f'read: ["{private}"]' in admin.tools.call("local.open", {"path": str(private)}).error
    key = site.gateway.data_dir / "admin.key"
    assert "Permission denied" in admin.tools.call("local.open", {"path": str(key)}).error
    assert SECRET not in admin.tools.call("local.open", {"path": SECRET}).error
    assert SECRET not in repr(admin.toolkits.configurations())


def test_a_typed_command_works_from_its_folder_and_dies_with_its_worker(
    site,
    admin,
    cli,
    monkeypatch,
):
    monkeypatch.chdir(site.folder)
    launcher = site.folder / "launch"
    launcher.write_text(f'#!/usr/bin/env sh\n"{sys.executable}" "$@"\nsleep 100\n')
    launcher.chmod(0o755)
    cli("sources", "add", "mcp", "typed", "read=.env", "--", "./launch", "server.py", "stdio")
    assert admin.tools.call("typed.open", {"path": f"{site.folder}/.env"}).success
    facts = data(admin, "typed.facts")
    assert facts["args"] == ["stdio"]
    server = psutil.Process(facts["pid"])
    shell, worker = server.parents()[:2]
    worker.kill()
    eventually(lambda: not (server.is_running() or shell.is_running()))
    assert "look" in tools_of(admin, "typed")
