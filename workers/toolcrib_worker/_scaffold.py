"""The project that `toolcrib new` writes."""

import re
from pathlib import Path
from string import Template

from toolcrib._formats.suggest import quote
from toolcrib._protocol.errors import InvalidRequestError, ToolcribError
from toolcrib._protocol.names import NAME_RULE, is_name
from toolcrib_worker._host.manifest import API_VERSION, MANIFEST_FILE, read_manifest

_PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "$distribution"
version = "0.1.0"
description = "The $name toolkit for Toolcrib."
requires-python = ">=3.11"
# Do not list toolcrib. It is not on PyPI, so pip would fail, or fetch a stranger's package.
dependencies = []

[project.entry-points."toolcrib.plugins"]
$name = "$package"

[tool.hatch.build.targets.wheel]
packages = ["src/$package"]

[tool.pytest.ini_options]
pythonpath = ["src"]
"""

_MANIFEST = """\
name = "$name"
api_version = $api_version
# Every toolkit's name and alias must be listed.
namespaces = ["$name"]
provides = ["tools"]
# The hosts that it connects to, such as "api.example.com:443". It can reach no others, but for
# those in a setting that is marked with NetworkHost().
network = []
"""

_MODULE = '''\
"""The $name toolkit."""

from toolcrib_worker import Toolkit

toolkit = Toolkit("$name", description="Repeats what it is told.")


@toolkit.tool(side_effects="none")
def echo(message: str) -> str:
    """Return a message unchanged.

    Args:
        message: The text to return.
    """
    return message
'''

_TEST = """\
import asyncio

from toolcrib_worker.testing import running

from $package import echo, toolkit


def call(tool, arguments):
    async def once():
        async with running(toolkit) as kit:
            return await kit.call(tool, arguments)

    return asyncio.run(once())


def test_a_tool_is_a_plain_function():
    assert echo("hello") == "hello"


def test_echo_returns_its_message():
    assert call("echo", {"message": "hello"}).data == "hello"


def test_echo_needs_a_message():
    assert call("echo", {}).error_code == "INVALID_ARGUMENTS"
"""

_README = """\
# $name

A Toolcrib plugin. In this folder, with the environment that has Toolcrib active:

```sh
pip install -e . pytest
pytest
toolcrib serve --reload
toolcrib call $name.echo message=hello   # in another terminal
```
"""

_FILES = {
    "pyproject.toml": _PYPROJECT,
    "README.md": _README,
    "src/$package/__init__.py": _MODULE,
    f"src/$package/{MANIFEST_FILE}": _MANIFEST,
    "tests/test_$name.py": _TEST,
}


def write_project(folder: Path) -> str:
    """Write a plugin into a folder, overwriting nothing. Returns its toolkit's name."""
    name = _name_for(folder.resolve().name)
    # Suffixed, since a plugin is often named after the library that it wraps and must import.
    package = name.removesuffix("_plugin") + "_plugin"
    words = {
        "name": name,
        "package": package,
        "distribution": package.replace("_", "-"),
        "api_version": API_VERSION,
    }
    files = {folder / Template(path).substitute(words): text for path, text in _FILES.items()}
    try:
        if taken := [path for path in files if path.is_symlink() or path.exists()]:
            raise InvalidRequestError(f"{taken[0]} already exists. Name a new folder.")
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(Template(text).substitute(words), "utf-8")
    except OSError as error:
        raise ToolcribError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Name another folder."
        ) from None
    return name


def _name_for(folder_name: str) -> str:
    name = re.sub(r"[-_. ]+", "_", folder_name.lower()).strip("_")
    if not is_name(name):
        raise InvalidRequestError(
            f"A plugin is named after its folder, and cannot be called {quote(folder_name)}: "
            f"{NAME_RULE}."
        )
    for file in Path(__file__).with_name("toolkits").glob(f"*/{MANIFEST_FILE}"):
        built_in = read_manifest(file)
        if name in (built_in.name, *built_in.namespaces):
            raise InvalidRequestError(f'A built-in toolkit is called "{name}". Pick another name.')
    return name
