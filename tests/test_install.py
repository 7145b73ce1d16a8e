"""The distribution works once it is installed, away from the checkout."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tomllib
import venv
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support import programs
from tests.test_docs import blocks
from toolcrib._cli.installed import GATEWAY_COMMANDS

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
SOURCES = ("client", "server", "workers")
GATEWAY_LIBRARIES = {"alembic", "cryptography", "sqlalchemy", "starlette", "uvicorn", "yaml"}

RUN_COOKBOOK = """
import os, runpy, sys, urllib.request
import toolcrib, toolcrib_server, toolcrib_worker.testing

for package in (toolcrib, toolcrib_server, toolcrib_worker):
    assert package.__file__.startswith(sys.prefix), package.__file__
with toolcrib_worker.testing.LocalGateway() as gateway:
    os.environ["TOOLCRIB_DATA_DIR"] = str(gateway.data_dir)
    runpy.run_path("cookbook.py", run_name="__main__")
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in ("/", "/console/static/pages/tools.js", "/console/static/styles/theme.css"):
        assert browser.open(gateway.http_url + path).read()
"""

USE_CLIENT = """
import importlib, pkgutil, sys
import toolcrib, toolcrib.providers

assert toolcrib.__file__.startswith(sys.prefix)
for module in pkgutil.walk_packages(toolcrib.__path__, "toolcrib."):
    try:
        if module.name != "toolcrib.__main__":
            importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        assert error.name in ("httpx2", "langchain_core", "pydantic_ai"), error  # The extras.
with toolcrib.Client() as crib:
    assert crib.tools.call("probe.pid").success
    assert toolcrib.providers.AnthropicTools(crib.tools.list())
    try:
        crib.admin.reload_plugins("prob")
    except toolcrib.NotFoundError as error:
        print(error)
"""

# What depends on how an interpreter was built, as a plugin in the sandbox finds it.
BUILD_PLUGIN = """
from toolcrib_worker import Toolkit

build = Toolkit("build", description="How Python was built.")

@build.tool(side_effects="none")
def facts() -> list[str]:
    import bz2, ctypes, lzma, sqlite3, ssl, zoneinfo
    authorities = ssl.create_default_context().cert_store_stats()
    return [str(authorities), sqlite3.sqlite_version, str(zoneinfo.ZoneInfo("Asia/Tokyo"))]
"""


def environment(**variables):
    # A hook's GIT_DIR would turn the commands below on the checkout's own repository.
    foreign = ("GIT_", "PYTHON", "TOOLCRIB_")
    return {k: value for k, value in os.environ.items() if not k.startswith(foreign)} | variables


def run(*command, cwd, **variables):
    env = environment(**variables)
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that what is not yet committed is tested too."""
    copy = tmp_path / "source"
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ROOT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, copy)
    return copy


def built_wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    return wheel


def git_url(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "Test"]):
        run("git", *command, cwd=source, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{source.as_uri()}"


def new_environment(folder):
    """An environment that borrows this one's libraries, and returns its `python`.

    Python does not read the .pth files of a folder that a .pth file names, so the editable install
    of the checkout stays out of sight.
    """
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


@contextmanager
def started(*command, cwd, **variables):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=cwd, env=environment(**variables), **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def ask(bridge, method, **params):
    request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
    print(json.dumps(request), file=bridge.stdin, flush=True)
    return next(reply for reply in map(json.loads, bridge.stdout) if "id" in reply)["result"]


def initialize(bridge):
    editor = {"name": "editor", "version": "1"}
    ask(bridge, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=editor)


@pytest.mark.parametrize("interpreter", ["system", programs.CONDA_PYTHON])
def test_the_readmes_first_commands_run_from_a_git_install(interpreter, source, tmp_path, database):
    base = sys.executable if interpreter == "system" else programs.require(interpreter)
    run(base, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python, toolcrib = (tmp_path / "env" / "bin" / name for name in ("python", "toolcrib"))
    install = ["pip", "install", "--python", python, "--constraint", ROOT / "pins" / "dev.txt"]
    run(find_uv_bin(), *install, git_url(source), cwd=tmp_path)
    shutil.rmtree(source)
    (tmp_path / "build.py").write_text(BUILD_PLUGIN)
    here = {"cwd": tmp_path, "TOOLCRIB_DATA_DIR": str(tmp_path / "data")}
    example = blocks((ROOT / "README.md").read_text(), "python")[0]

    serve = ["serve", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--plugin=build.py"]
    with started(toolcrib, *serve, **here) as gateway:
        assert any("is ready" in line for line in gateway.stdout)
        assert "[{'answer': 42}]" in run(python, "-c", example, DATABASE_URL=database.url, **here)

        with closing(sqlite3.connect(tmp_path / "shop.db")) as file:
            file.executescript("CREATE TABLE orders (item); INSERT INTO orders VALUES ('fern')")
        commands = blocks((ROOT / "README.md").read_text(), "sh")[1]
        path = f"{toolcrib.parent}:{os.defpath}"
        assert "fern" in run("sh", "-ec", commands, PATH=path, **here)
        with started(toolcrib, "mcp", "--sqlite", "shop.db", **here) as bridge:
            initialize(bridge)
            assert "orders(item" in str(ask(bridge, "tools/call", name="sqlite__db_schema"))

        unconfined = run(python, "-c", "import build; print(*build.facts(), sep='\\n')", **here)
        confined = json.loads(run(toolcrib, "call", "build.facts", "--json", **here))
        assert confined["data"] == unconfined.splitlines()

        with started(toolcrib, "mcp", "--postgres", database.url, **here) as bridge:
            initialize(bridge)
            [query] = [t for t in ask(bridge, "tools/list")["tools"] if "db_query" in t["name"]]
            answer = ask(bridge, "tools/call", name=query["name"], arguments={"sql": "SELECT 7 n"})
            assert answer["structuredContent"]["rows"] == [{"n": 7}]


def test_the_client_installs_alone(source, tmp_path, gateway, new_key):
    venv.create(tmp_path / "env", symlinks=True)
    python, toolcrib = (tmp_path / "env" / "bin" / name for name in ("python", "toolcrib"))
    # The versions that are tested, but for Typer, which the client holds back.
    pins = (ROOT / "pins" / "dev.txt").read_text()
    (tmp_path / "pins.txt").write_text(re.sub(r"(?m)^typer==.*$", "", pins))
    install = [find_uv_bin(), "pip", "install", "--python", python, "--constraint", "pins.txt"]
    url = f"{git_url(source)}#subdirectory=client"
    run(*install, url, cwd=tmp_path)
    here = {"cwd": tmp_path, "TOOLCRIB_URL": gateway.address, "TOOLCRIB_KEY": new_key()}

    listed = run(find_uv_bin(), "pip", "list", "--python", python, "--format=json", cwd=tmp_path)
    names = {package["name"].lower() for package in json.loads(listed)}
    assert len(names) <= 15, names
    assert not names & {"alembic", "mcp", "psycopg", "sqlalchemy", "uvicorn"}

    assert 'Did you mean "probe"' in run(python, "-c", USE_CLIENT, **here)
    assert run(toolcrib, "--version", **here).startswith("toolcrib ")
    assert "probe.pid" in run(toolcrib, "tools", **here)
    assert json.loads(run(toolcrib, "call", "probe.pid", "--json", **here))["success"]

    def refusal(*words):
        env = environment(TOOLCRIB_KEY=here["TOOLCRIB_KEY"])
        done = subprocess.run([toolcrib, *words], input="", env=env, capture_output=True, text=True)
        assert done.returncode == 2
        return done.stderr

    for words in (["serve", "--reload"], ["--data-dir=data", "store", "--help"], ["mcp"]):
        assert "needs the gateway package" in refusal(*words)
    assert "pip install httpx2" in refusal("mcp", "--url", gateway.http_url)

    run(*install, f"toolcrib-client[mcp] @ {url}", cwd=tmp_path)
    with started(toolcrib, "mcp", "--url", gateway.http_url, **here) as bridge:
        initialize(bridge)
        assert any("pid" in tool["name"] for tool in ask(bridge, "tools/list")["tools"])


def test_the_client_declares_what_the_root_does():
    root, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "client")
    )

    def floors(project):
        groups = [project["dependencies"], *project["optional-dependencies"].values()]
        return {requirement.partition(",")[0] for group in groups for requirement in group}

    assert floors(client) <= floors(root)
    for key in ("version", "requires-python", "scripts"):
        assert client[key] == root[key]
    assert set(GATEWAY_COMMANDS) == set(root["entry-points"]["toolcrib.commands"])


def test_the_cookbook_runs_from_an_installed_wheel(source, tmp_path, database):
    python = new_environment(tmp_path / "env")
    install = ["pip", "install", "--python", python, "--no-deps", "--no-build-isolation"]
    run(find_uv_bin(), "--no-cache", *install, built_wheel(source), cwd=tmp_path)
    shutil.rmtree(source)
    shutil.copy(ROOT / "examples" / "cookbook.py", tmp_path)

    assert run(python.with_name("toolcrib"), "--version", cwd=tmp_path).startswith("toolcrib ")
    printed = run(python, "-c", RUN_COOKBOOK, cwd=tmp_path, DATABASE_URL=database.url)

    for line in ("changed: False", "affected: 3", "db_stream: 2500 rows", "'total': '100.10'"):
        assert line in printed
    assert re.findall(r"^([A-Z_]{7,}): ", printed, re.MULTILINE) == [
        "APPROVAL_DENIED",
        "UNKNOWN_TOOL",
        "INVALID_ARGUMENTS",
        "TOOL_ERROR",
        "TOOL_ERROR",
        "TIMEOUT",
    ]
    crash = re.search(r"killed worker (\d+)\nworker (\d+) answers: \[\{'count': 3\}\]", printed)
    assert crash[1] != crash[2]
    assert database.password not in printed
    assert database.run("SELECT to_regnamespace('toolcrib_cookbook')") == [(None,)]


@pytest.mark.parametrize(
    ("statement", "also_unwanted"),
    [
        ("from toolcrib import *", {"toolcrib_worker", "psycopg", "pydantic", "typer"}),
        ("from toolcrib_worker import *", {"grpc", "psycopg", "typer"}),
    ],
)
def test_an_import_loads_none_of_the_gateways_libraries(statement, also_unwanted, tmp_path):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", code, cwd=tmp_path).split())
    assert "toolcrib" in loaded
    assert loaded & {"toolcrib_server", *GATEWAY_LIBRARIES, *also_unwanted} == set()
