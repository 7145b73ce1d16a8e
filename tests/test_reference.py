"""docs/reference is what `make reference` writes, and its hand-written lists are complete."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.support import reference
from toolcrib._cli.exits import Exit
from toolcrib_worker._sandbox.hints import PLUGIN_VARIABLE
from toolcrib_worker._settings.host import PluginsFile

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / "docs" / "reference" / name).read_text("utf-8")


@pytest.mark.parametrize("page", reference.PAGES, ids=lambda page: page.name)
def test_a_page_is_current(page):
    text = page.read_text("utf-8")
    assert text == reference.regenerated(text), "Run `make reference`."


def test_every_part_and_every_built_in_toolkit_is_on_a_page():
    asked = {
        part for page in reference.PAGES for _, part in reference.PART.findall(read(page.name))
    }
    toolkits = {f"toolkit {name}" for name in reference.built_in_toolkits()}
    assert {part.split()[0] for part in asked} == reference.PARTS.keys() and toolkits <= asked


def test_a_stale_part_is_replaced_and_the_rest_is_kept():
    page = "Before\n<!-- generated: error-codes -->\nstale\n<!-- end -->\nAfter\n"
    assert reference.regenerated(page) == page.replace("stale", f"\n{reference.error_codes()}")


def test_a_setting_without_a_meaning_is_refused():
    class Bare(BaseModel):
        retries: int = 3

    with pytest.raises(ValueError, match="retries needs a docstring"):
        reference.settings(Bare)


def test_a_hosts_file_names_its_keys():
    section = read("settings.md").partition("## A worker host's file")[2]
    assert set(re.findall(r"`(\w+)`", section)) == set(PluginsFile.model_fields)


def test_every_variable_is_listed():
    files = [f for tree in ("client", "server", "workers") for f in (ROOT / tree).rglob("*.py")]
    used = {name for f in files for name in re.findall(r"TOOLCRIB_\w+", f.read_text("utf-8"))}
    assert set(re.findall(r"TOOLCRIB_\w+", read("environment.md"))) == used - {PLUGIN_VARIABLE}


def test_every_exit_code_is_listed():
    listed = re.findall(r"^\| (\d+) ", read("errors.md"), re.MULTILINE)
    assert set(Exit) <= set(map(int, listed))
