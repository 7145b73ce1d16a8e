"""Finding plugins. One gateway starts with all of them, sound and broken."""

import re
import sysconfig
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.waiting import eventually
from tests.test_install import ROOT, SOURCES, new_environment
from tests.workers.host.packages import code, install, manifest
from toolcrib_worker import PluginError
from toolcrib_worker._host.manifest import read_manifest
from toolcrib_worker.testing import LocalGateway

IMPORTED = "the code ran"
REFUSED_EARLY = f"print({IMPORTED!r})"

# name: (code, manifest, what the log must say)
BROKEN = {
    "bare": (REFUSED_EARLY, None, 'no manifest. Put a toolcrib-plugin.toml in the package "bare_'),
    "future": (
        REFUSED_EARLY,
        manifest("future", api_version=2, unheard_of=1),
        "api_version 2, and this Toolcrib speaks 1. Install a matching release",
    ),
    "unversioned": (
        REFUSED_EARLY,
        manifest("unversioned", api_version=None),
        "api_version: is required",
    ),
    "garbled": (REFUSED_EARLY, "name = ", "cannot be read: .* Save it as TOML"),
    "misspelt": (REFUSED_EARLY, manifest("misspelt", ordre=1), 'Did you mean "order"'),
    "last": (REFUSED_EARLY, manifest("last", order=10_001), "order: .* 10000"),
    "tie_c": (
        REFUSED_EARLY,
        manifest("tie_c", namespaces=["tie_a"], order=20),
        r'"tie_a" is already claimed by the plugin "tie_a" \(tie_a-dist\). Rename',
    ),
    "usurper": (
        REFUSED_EARLY,
        manifest("usurper", namespaces=["pg"], order=0),
        '"pg" is already claimed by the plugin "postgres"',
    ),
    "missing": (None, None, '"missing_pkg", which is not an installed package. Name the'),
    "stray": (code("elsewhere"), manifest("stray"), '"elsewhere" are outside its namespaces. Add'),
    "aliased": (
        code("aliased", options="alias='al'"),
        manifest("aliased"),
        '"al" are outside its namespaces',
    ),
    "twins": (
        code("twins") + code("other", options="alias='twins'"),
        manifest("twins", namespaces=["twins", "other"]),
        'Two of its toolkits answer to "twins"',
    ),
    "loud": (code("loud", tool="Ping"), manifest("loud"), '"Ping": .* use lower-case letters'),
    "needy": (
        "\nimport absent_library",
        manifest("needy"),
        r"'absent_library' \(.*needy_pkg/__init__.py, line 2\). Install what it needs",
    ),
    "faulty": (
        "import json\njson.loads('')",
        manifest("faulty"),
        r"JSONDecodeError: .*faulty_pkg/__init__.py, line 2\). Fix the plugin",
    ),
    "unparsed": ("def (", manifest("unparsed"), r"SyntaxError: .*line 1\). Fix the plugin"),
    "dying": ("import os; os._exit(7)", manifest("dying"), "While it was imported, .* 7"),
    "empty": ("", manifest("empty"), "declares no toolkit. Assign"),
}
ORDERS = {"zebra": 0, "tie_b": 20, "tie_a": 20, "aardvark": 10_000, "plain": None}
EDITABLE = '{"dir_info": {"editable": true}}'
VERSIONS = "[__import__(name).__version__ for name in ('yaml', 'shared')]"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    root = tmp_path_factory.mktemp("discovery")
    (path := root / "path").mkdir()
    for name, (source, manifest_text, _) in BROKEN.items():
        install(path, name, source, manifest_text)
    for name, order in ORDERS.items():
        install(path, name, code(name, answer=VERSIONS), manifest(name, order=order))
    install(path, "unwanted", REFUSED_EARLY, manifest("unwanted"))
    (path / "zebra_dist-1.2.dist-info" / "direct_url.json").write_text(EDITABLE)
    (root / "checkout").mkdir()
    link = path / "zebra_pkg" / "__init__.py"
    link.symlink_to(link.rename(root / "checkout" / link.name))
    (path / "shared.py").write_text("__version__ = 'the gateway'")
    (root / "single.py").write_text("import neighbour")
    (root / "neighbour.py").touch()

    new_environment(own := root / "own")
    packages = Path(sysconfig.get_path("purelib", vars={"base": own}))
    (packages / "toolcrib.pth").write_text("\n".join(str(ROOT / name) for name in SOURCES))
    for library in ("yaml", "shared"):
        (packages / f"{library}.py").write_text("__version__ = 'its own'")
    install(packages, "apart", code("apart", answer=VERSIONS), manifest("apart"))
    install(packages, "unnamed", code("unnamed"), manifest("unnamed"))

    plugins = [
        {"name": "apart", "python": own},
        {"name": "homeless", "python": root / "nowhere"},
        {"name": "zebar"},
        {"name": "unwanted", "enabled": False},
        {"path": root / "single.py"},
    ]
    env = {"PYTHONPATH": str(path), "TOOLCRIB_TRACE_PLUGINS": "1"}
    with LocalGateway(config={"plugins": plugins, "sandbox": "required"}, env=env) as started:
        yield started


@pytest.fixture(scope="module")
def crib(gateway):
    with gateway.client() as client:
        yield client


def reason(gateway, name, source):
    line = rf"Plugin {name} \({source}\) is off: (.*)"
    return eventually(lambda: re.search(line, gateway.log))[1]


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_is_off_naming_its_distribution_and_the_fix(gateway, name):
    assert re.search(BROKEN[name][2], reason(gateway, name, f"{name}-dist"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("homeless", "no Python at .*nowhere.* must name a virtual environment"),
        ("zebar", 'No installed plugin has this name. Did you mean "zebra"'),
        ("single", "'neighbour' .* cannot import the files beside it"),
        ("unwanted", "switched off"),
    ],
)
def test_an_entry_in_the_settings_that_cannot_load_says_why(gateway, name, cause):
    assert re.search(cause, reason(gateway, name, r"\S+"))


def test_a_manifest_is_checked_before_any_code_runs(gateway):
    assert "Plugin needy: Traceback" in gateway.log  # So an import's output does reach the log.
    assert IMPORTED not in gateway.log


def test_the_sound_plugins_alone_are_listed_by_order_and_then_by_name(crib):
    manifests = ROOT.glob("workers/*/toolkits/**/toolcrib-plugin.toml")
    built_in = {name for file in manifests for name in read_manifest(file).namespaces}
    expected = ["zebra", "tie_a", "tie_b", "apart", "plain", "aardvark"]
    assert [kit.name for kit in crib.toolkits.list() if kit.name not in built_in] == expected
    assert [tool.toolkit for tool in crib.tools.list() if tool.name == "ping"] == expected
    assert crib.toolkits.get("plain").version == "1.2"


def test_tracing_logs_each_step(gateway):
    steps = re.findall(r"Plugin plain \(plain-dist\): (.*)", gateway.log)
    expected = ["toolcrib-plugin.toml is accepted", "found by", "importing plain_pkg", "offers"]
    assert all(part in step for part, step in zip(expected, steps, strict=True))


def test_a_plugin_in_its_own_environment_has_its_own_libraries(crib):
    assert crib.tools.call("apart.ping").raise_for_error().data == ["its own", "its own"]
    assert crib.tools.call("plain.ping").data == [yaml.__version__, "the gateway"]


def test_an_editable_install_made_of_links_can_read_its_code(crib):
    assert crib.tools.call("zebra.ping").success


_KEYS = st.sampled_from(["name", "version", "api_version", "namespaces", "provides", "order"])
_VALUES = st.sampled_from(["1", "-1", "1.0", "true", "'a'", "''", "[]", "['a']", "[[1]]", "{a=1}"])


@given(st.binary() | st.dictionaries(_KEYS, _VALUES))
def test_any_manifest_is_read_or_refused_with_a_message(tmp_path_factory, contents):
    if isinstance(contents, dict):
        fields = {"name": "'a'", "api_version": "1", "namespaces": "['a']"} | contents
        contents = "".join(f"{key} = {value}\n" for key, value in fields.items()).encode()
    file = tmp_path_factory.getbasetemp() / "any.toml"
    file.write_bytes(contents)
    try:
        read = read_manifest(file)
    except PluginError as error:
        assert str(file) in str(error) or "api_version" in str(error)
    else:
        assert read.api_version == 1 and read.namespaces and 0 <= read.order <= 10_000
