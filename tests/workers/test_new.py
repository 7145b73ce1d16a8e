"""`toolcrib new`, and the way from there to a call."""

import json
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.test_install import ROOT, new_environment, run
from toolcrib import ToolcribError
from toolcrib_worker._scaffold import write_project

pytestmark = pytest.mark.slow

SERVE_AND_CALL = """
import json, sys
import toolcrib_worker.testing

assert toolcrib_worker.__file__.startswith(sys.prefix)
with toolcrib_worker.testing.LocalGateway(config={"sandbox": "required"}) as gateway:
    with gateway.client() as crib:
        results = [crib.tools.call(f"{name}.echo", {"message": name}) for name in sys.argv[1:]]
print(json.dumps([result.data or gateway.log for result in results]))
"""


def test_a_new_plugin_passes_its_tests_installs_and_answers(tmp_path):
    python = new_environment(tmp_path / "env")
    # With no index, so a dependency in the new project's metadata would fail the install.
    install = [find_uv_bin(), "--no-cache", "pip", "install", "--python", python]
    install += ["--no-index", "--no-build-isolation"]
    run(*install, "--no-deps", ROOT, cwd=tmp_path)

    printed = run(python.with_name("toolcrib"), "new", "plugins/My Weather", cwd=tmp_path)
    assert "cd 'plugins/My Weather'" in printed
    project = tmp_path / "plugins" / "My Weather"
    assert "3 passed" in run(sys.executable, "-m", "pytest", cwd=project)

    write_project(tmp_path / "json")  # Its package must not hide the standard library's.
    run(*install, project, "--editable", tmp_path / "json", cwd=tmp_path)
    project.rename(tmp_path / "gone")
    module = tmp_path / "json" / "src" / "json_plugin" / "__init__.py"
    module.write_text(module.read_text().replace("return message", "return message.upper()"))
    answers = run(python, "-c", SERVE_AND_CALL, "my_weather", "json", cwd=tmp_path)
    assert json.loads(answers) == ["my_weather", "JSON"]


def test_the_current_folder_may_hold_other_files(tmp_path, monkeypatch):
    (tmp_path / "crm-plugin" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "crm-plugin")
    assert write_project(Path()) == "crm_plugin"
    project = tomllib.loads((tmp_path / "crm-plugin" / "pyproject.toml").read_text())["project"]
    assert (project["name"], project["dependencies"]) == ("crm-plugin", [])


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        *((name, "named after its folder") for name in ("2fa", "café", 'a"b', "$x", "a" * 65)),
        ("pg", "built-in toolkit"),
        ("taken", "README.md already exists"),
        ("taken/README.md/inner", "Cannot write .*: Not a directory"),
    ],
)
def test_a_folder_that_will_not_do_is_refused_and_nothing_is_written(tmp_path, folder, cause):
    (tmp_path / "taken").mkdir()
    (readme := tmp_path / "taken" / "README.md").write_text("mine")
    with pytest.raises(ToolcribError, match=cause):
        write_project(tmp_path / folder)
    assert sorted(tmp_path.rglob("*")) == [readme.parent, readme]
    assert readme.read_text() == "mine"
