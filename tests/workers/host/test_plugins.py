"""Loading a packaged plugin again."""

import pytest

from tests.support.plugins import without_built_ins
from tests.support.probing import data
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
