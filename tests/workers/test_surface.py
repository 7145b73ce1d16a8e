"""The public names are kept for good, so none may appear unless the reference describes it."""

import inspect
import re
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import toolcrib_worker
from toolcrib_worker import Context, SetupContext, Toolkit, testing
from toolcrib_worker._sdk.tool import ToolOptions

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference" / "sdk.md").read_text()
DESCRIBED = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", REFERENCE))))
MADE_BY_THE_SDK = (Context, SetupContext, testing.RunningToolkit)


def arguments_of(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.kind is not each.VAR_KEYWORD} - {"self"}


def names_in(value):
    """A function's arguments, or a class's own members with theirs."""
    if not inspect.isclass(value):
        return arguments_of(value)
    names = {*vars(value), *re.findall(r"self\.(\w+)(?:: .*)? = ", inspect.getsource(value))}
    for name, member in vars(value).items():
        is_called = value not in MADE_BY_THE_SDK if name == "__init__" else name[0] != "_"
        if is_called and inspect.isfunction(member):
            names |= arguments_of(member)
    return names


@pytest.mark.parametrize("module", [toolcrib_worker, testing], ids=lambda each: each.__name__)
def test_every_public_name_member_and_argument_is_in_the_reference(module):
    missing = {
        f"{name}: {part}"
        for name in module.__all__
        for part in {name, *names_in(getattr(module, name))}
        if not part.startswith("_") and part not in DESCRIBED
    }
    assert missing == set()


def test_every_option_of_a_tool_is_in_the_reference():
    assert ToolOptions.__annotations__.keys() <= DESCRIBED


def test_a_built_in_plugin_shows_its_toolkits_alone():
    for plugin in entry_points(group="toolcrib.plugins"):
        members = vars(plugin.load()).items()
        public = {name: value for name, value in members if not name.startswith("_")}
        assert all(isinstance(value, Toolkit) for value in public.values()), plugin.name
        assert {kit.name for kit in public.values()} == public.keys() <= DESCRIBED
