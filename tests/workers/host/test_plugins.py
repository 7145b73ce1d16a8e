"""Loading a packaged plugin again."""

import pytest

from tests.support.plugins import without_built_ins
from tests.support.probing import data, local_host_of
from tests.support.waiting import eventually
from tests.workers.host.packages import code, install, manifest
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


def test_the_old_code_serves_while_a_manifest_is_broken_and_its_mending_is_noticed(tmp_path):
    sound = manifest("renamed", namespaces=["kit"])
    install(tmp_path, "kit", code("kit", answer=1), "name = ")
    file = tmp_path / "kit_pkg" / "toolcrib-plugin.toml"
    options = {"env": {"PYTHONPATH": str(tmp_path)}, "arguments": ["--reload"]}
    with (
        LocalGateway(config={"plugins": without_built_ins()}, **options) as gateway,
        gateway.client() as crib,
    ):

        def plugin():
            return next(each for each in crib.admin.plugins() if each.origin == "kit-dist")

        file.write_text(sound)
        eventually(lambda: plugin().toolkits)

        file.write_text("name = ")
        assert "Save it as TOML" in eventually(lambda: plugin().error)
        assert (plugin().name, plugin().toolkits) == ("renamed", ["kit"])
        assert data(crib, "kit.ping") == 1

        file.with_name("__init__.py").write_text(code("kit", answer=22))
        file.write_text(sound)
        eventually(lambda: data(crib, "kit.ping") == 22)
        assert plugin().error == ""


def test_a_scan_that_fails_is_reported_and_the_old_code_serves(tmp_path):
    install(tmp_path, "kit", code("kit", answer=1), manifest("kit"))
    source = tmp_path / "kit_pkg" / "__init__.py"
    entry_points = next(tmp_path.glob("*.dist-info")) / "entry_points.txt"
    sound = entry_points.read_bytes()
    options = {"env": {"PYTHONPATH": str(tmp_path)}, "arguments": ["--reload"]}
    with (
        LocalGateway(config={"plugins": without_built_ins()}, **options) as gateway,
        gateway.client() as crib,
    ):

        def error():
            return next(each.error for each in crib.admin.plugins() if each.name == "kit")

        host = local_host_of(gateway)
        entry_points.write_bytes(b"\xff")
        source.write_text(code("kit", answer=22))
        assert "could not list its plugins" in eventually(error)
        assert data(crib, "kit.ping") == 1

        entry_points.write_bytes(sound)
        source.write_text(code("kit", answer=333))
        eventually(lambda: data(crib, "kit.ping") == 333)
        assert (error(), local_host_of(gateway)) == ("", host)

        entry_points.write_bytes(b"\xff")
        assert "could not list its plugins" in crib.admin.reload_plugins("kit")[0].error
