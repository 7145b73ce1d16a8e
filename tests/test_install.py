"""The distribution works once it is installed, away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from uv import find_uv_bin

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


def run(*command, cwd, **variables):
    # A hook's GIT_DIR would turn the commands below on the checkout's own repository.
    foreign = ("GIT_", "PYTHON", "TOOLCRIB_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    done = subprocess.run(command, cwd=cwd, env=env | variables, capture_output=True, text=True)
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


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_the_cookbook_runs_from_an_installed_copy(package, source, tmp_path, database):
    python = new_environment(tmp_path / "env")
    install = ["pip", "install", "--python", python, "--no-deps", "--no-build-isolation"]
    run(find_uv_bin(), "--no-cache", *install, package(source), cwd=tmp_path)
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
