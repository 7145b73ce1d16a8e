"""The examples work as their docstrings say."""

import sys

import pytest
from uv import find_uv_bin

from tests.test_docs import blocks
from tests.test_install import ROOT, run
from toolcrib_worker.testing import gateway_fixture

pytestmark = pytest.mark.slow

calculator = gateway_fixture(plugins=[ROOT / "examples" / "calculator.py"])


def test_the_first_rows_need_no_database_server():
    printed = run(sys.executable, "-m", "tests.support.demo", "examples/first_rows.py", cwd=ROOT)
    assert "{'id': 1, 'name': 'fern', 'height_cm': 40}" in printed


def test_the_support_desk_prints_what_its_guide_shows(database):
    script = ROOT / "examples" / "support_desk" / "desk.py"
    printed = run(sys.executable, script, cwd=ROOT, DATABASE_URL=database.url)
    guide = (ROOT / "docs" / "control" / "support-desk.md").read_text()
    for line in blocks(guide, "text")[0].splitlines():
        assert line.removesuffix(" ...") in printed
    settings = script.with_name("toolcrib.yaml").read_text()
    assert "".join(blocks(guide, "yaml")) == settings


def test_the_notes_plugin_installs_and_passes_its_own_tests(tmp_path):
    project = ROOT / "examples" / "notes"
    install = ["pip", "install", "--python", sys.executable, "--no-index", "--no-build-isolation"]
    run(find_uv_bin(), "--no-cache", *install, "--target", tmp_path, project, cwd=tmp_path)
    tests = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", project]
    assert "4 passed" in run(*tests, cwd=tmp_path, PYTHONPATH=str(tmp_path))


@pytest.mark.parametrize(
    ("tool", "arguments", "answer"),
    [
        ("calculate", {"a": 0.1, "operation": "add", "b": 0.2}, "0.3"),
        ("calculate", {"a": 1, "operation": "divide", "b": 0}, "has no answer"),
        ("calculate", {"a": 9, "operation": "power", "b": 10**9}, "too large"),
        ("summarise", {"numbers": [1, 2, 6]}, '{"count":3,"mean":3.0,"median":2.0}'),
    ],
)
def test_the_calculator_answers(calculator, tool, arguments, answer):
    with calculator.client() as crib:
        result = crib.tools.call(f"calculator.{tool}", arguments)
    assert result.data_json.strip('"') == answer if result.success else answer in result.error
