"""A configuration's files last as long as it does, and nobody else gets them."""

import itertools
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support.probing import data, remote_host
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

PLUGIN = """
import os
from pathlib import Path
from pydantic import BaseModel
from toolcrib_worker import Toolkit

class Settings(BaseModel):
    colour: str = ""

diary = Toolkit("diary", config=Settings, per_user=True)

@diary.tool(side_effects="write", destructive=False)
def note(text: str = "") -> dict[str, object]:
    "Add to a file in the home, and read it."
    with open(Path.home() / "diary", "a+") as file:
        file.write(text)
        file.seek(0)
        return {"text": file.read(), "home": str(Path.home()), "pid": os.getpid()}

@diary.tool(side_effects="read")
def read(path: str) -> str:
    "Read any file."
    return Path(path).read_text()
"""

SERVER = """
import json, os, sys

for request in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32601, "message": "No such method"}}
    if request["method"] == "initialize":
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": [{"name": "note"}]}}
    elif request["method"] == "tools/call":
        with open("diary", "a+") as file:
            file.write(request["params"]["arguments"]["text"])
            file.seek(0)
            found = {"text": file.read(), "home": os.environ["HOME"], "pid": os.getpid()}
        reply = {"result": {"content": [], "structuredContent": found}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
"""

_numbers = itertools.count()


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "diary.py").write_text(PLUGIN)
    (folder / "server.py").write_text(SERVER)
    return folder


@pytest.fixture(scope="module")
def command(code):
    return {"command": sys.executable, "args": [str(code / "server.py")]}


@pytest.fixture(scope="module")
def gateway(code):
    with LocalGateway(plugins=[code / "diary.py"], config={"sandbox": "required"}) as started:
        yield started


@pytest.fixture
def new_client(gateway):
    with ExitStack() as stack:

        def new():
            name = f"keeper{next(_numbers)}"
            client = stack.enter_context(gateway.client(gateway.add_user(name, "admin")))
            client.user_name = name
            return client

        yield new


def configure(crib, toolkit, settings, name, scope="user"):
    reply = crib.toolkits.configure(toolkit, settings, name=name, scope=scope)
    assert reply.status == "ok", reply.message


def note(crib, name, text=""):
    return data(crib, f"{name}.note", {"text": text})


def is_removed(home):
    return eventually(lambda: not Path(home).exists())


def test_a_servers_files_outlast_its_worker_edits_and_the_gateway(command):
    config = {
        "limits": {"worker_idle_seconds": 0.5},
        "toolkits": [{"toolkit": "mcp", "name": "fixed", "config": command}],
    }
    with LocalGateway(config=config) as gateway:
        with gateway.client() as crib:
            configure(crib, "mcp", command, "memory")
            note(crib, "memory", "a"), note(crib, "fixed", "z")
            eventually(lambda: not crib.admin.workers())
            assert note(crib, "memory", "b")["text"] == "ab"
            assert crib.toolkits.edit("memory", {"timeout_seconds": 9}).status == "ok"
            configure(crib, "mcp", command, "memory")
        gateway.stop()
        gateway.start()
        with gateway.client() as crib:
            assert (note(crib, "memory")["text"], note(crib, "fixed")["text"]) == ("ab", "z")


@pytest.mark.parametrize("scope", ["operator", "user", "session"])
def test_two_sources_with_one_command_share_nothing(new_client, command, scope):
    crib = new_client()
    for name in ("hr", "sales"):
        configure(crib, "mcp", command, name, scope)
    hr, sales = note(crib, "hr", "salaries"), note(crib, "sales", "leads")
    assert (sales["text"], sales["pid"] == hr["pid"]) == ("leads", False)

    crib.toolkits.unconfigure("hr")
    assert is_removed(hr["home"])
    assert note(crib, "sales") == sales
    crib.toolkits.unconfigure("sales")


def test_a_later_configuration_of_the_same_name_starts_empty(new_client):
    ana, bo = new_client(), new_client()
    configure(ana, "diary", {}, "shared", "operator")
    note(ana, "shared", "Ana's")
    assert note(bo, "shared", "Bo's")["text"] == "Bo's"  # The toolkit is `per_user`.
    ana.toolkits.unconfigure("shared")
    configure(bo, "diary", {}, "shared", "operator")
    assert note(ana, "shared")["text"] == note(bo, "shared")["text"] == ""
    bo.toolkits.unconfigure("shared")


def test_no_other_worker_can_read_a_home(new_client):
    ana, bo = new_client(), new_client()
    configure(ana, "diary", {}, "other")
    path = {"path": note(ana, "diary", "private")["home"] + "/diary"}
    assert data(ana, "diary.read", path) == "private"
    for crib, tool in ((bo, "diary.read"), (ana, "other.read")):
        assert "PermissionError" in crib.tools.call(tool, path).error


def test_a_deleted_users_homes_go(new_client):
    ana, bo = new_client(), new_client()
    configure(ana, "diary", {}, "saved")
    homes = [note(ana, name, "x")["home"] for name in ("diary", "saved")]
    bo.admin.delete_user(ana.user_name)
    assert all(map(is_removed, homes))


def test_sessions_share_a_worker_only_if_it_runs_no_program(new_client, command):
    crib = new_client()
    choices = [{"toolkit": "diary"}, {"toolkit": "mcp", "name": "memory", "config": command}]
    with crib.session(choices) as first, crib.session(choices) as second:
        assert note(first, "diary")["pid"] == note(second, "diary")["pid"]
        note(first, "memory", "one conversation")
        assert note(second, "memory")["text"] == ""


def test_a_configuration_from_before_homes_has_one_that_lasts(code):
    with LocalGateway(plugins=[code / "diary.py"]) as gateway:
        with gateway.client() as crib:
            configure(crib, "diary", {}, "old")
        gateway.stop()
        with closing(sqlite3.connect(gateway.data_dir / "toolcrib.db")) as store, store:
            store.execute("UPDATE configurations SET home = NULL")
        gateway.start()
        with gateway.client() as crib:
            note(crib, "old", "kept")
            crib.toolkits.disable("old")
            crib.toolkits.enable("old")
            assert note(crib, "old")["text"] == "kept"


def test_a_worker_goes_to_the_host_with_its_home_which_learns_of_a_removal_later(code, tmp_path):
    config = {"worker_listen": "127.0.0.1:0", "local_host": False}
    with LocalGateway(config=config) as gateway, gateway.client() as crib:
        token = crib.admin.add_host_token("lab", ["diary"])

        def host(name):
            arguments = [f"--name={name}", f"--plugin={code / 'diary.py'}"]
            env = {"TOOLCRIB_DATA_DIR": str(tmp_path / name)}
            return remote_host(gateway, token, *arguments, env=env)

        with host("first"):
            eventually(crib.admin.hosts)
            for name in ("kept", "dropped"):
                configure(crib, "diary", {}, name)
            note(crib, "kept", "here")
            dropped = Path(note(crib, "dropped", "x")["home"])
        crib.toolkits.unconfigure("dropped")
        (foreign := dropped.with_name("another_store.operator.abc")).mkdir()

        with host("first"), host("second"):
            assert is_removed(dropped)
            eventually(lambda: len(crib.admin.hosts()) == 2)
            assert note(crib, "kept")["text"] == "here"
            assert crib.toolkits.refresh("kept").status == "ok"  # Though "second" is less busy.
            assert note(crib, "kept")["text"] == "here"
        assert foreign.exists()
