import shutil
import socket

import pytest
from huggingface_hub import hf_hub_download

from tests.support.waiting import eventually
from toolcrib_server.search.model import REPOSITORY, REVISION
from toolcrib_worker.testing import LocalGateway

PLUGIN = """
from toolcrib_worker import Toolkit

kit = Toolkit("desk")
for name, about in {
    "forecast": "Tell whether it will rain or be sunny tomorrow.",
    "refund": "Give a customer their money back.",
    "umbrella": "Delete a row.",
}.items():
    kit.tool(name=name, description=about, side_effects="none")(lambda: None)
"""
ROLES = {"clerk": {"allow": ["desk.refund"]}, "all": {"allow": ["desk.*"]}}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    (file := tmp_path_factory.mktemp("plugin") / "desk.py").write_text(PLUGIN)
    return file


@pytest.fixture(scope="module")
def gateway(plugin):
    with LocalGateway(plugins=[plugin], config={"search": "semantic", "roles": ROLES}) as started:
        eventually(lambda: " Search " in started.log, timeout=170)
        assert "Search by meaning is ready" in started.log
        yield started


def found(crib, query):
    return [tool.path for tool in crib.tools.list(query=query)]


def test_tools_are_found_by_meaning_after_an_exact_name_and_under_policy(gateway):
    with gateway.client(gateway.add_user("ana", "all")) as crib:
        assert eventually(lambda: found(crib, "weather"))[0] == "desk.forecast"
        assert found(crib, "reimburse purchase")[0] == "desk.refund"
        assert found(crib, "umbrella")[0] == "desk.umbrella"
    with gateway.client(gateway.add_user("bo", "clerk")) as crib:
        assert "desk.forecast" not in found(crib, "weather")


def test_resources_are_found_by_meaning_and_follow_changes(gateway):
    with gateway.client() as crib:
        crib.resources.add("a.md", "Dogs and cats may stay in every room.")
        crib.resources.add("b.md", "Invoices are due within thirty days.")
        assert eventually(lambda: crib.resources.search("pets"))[0].name == "a.md"
        crib.resources.remove("a.md")
        assert "a.md" not in [match.name for match in crib.resources.search("pets")]


@pytest.mark.slow
def test_a_failed_download_is_logged_and_a_folder_needs_none(gateway, plugin, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
        }
        with LocalGateway(plugins=[plugin], config={"search": "semantic"}, env=env) as offline:
            eventually(lambda: "could not be downloaded" in offline.log, timeout=90)
            with offline.client() as crib:
                assert found(crib, "rain") == ["desk.forecast"]

        (tmp_path / "onnx").mkdir()
        for name in ("tokenizer.json", "onnx/model.onnx"):
            shutil.copy(hf_hub_download(REPOSITORY, name, revision=REVISION), tmp_path / name)
        config = {"search": "semantic", "search_model": str(tmp_path)}
        with (
            LocalGateway(plugins=[plugin], config=config, env=env) as local,
            local.client() as crib,
        ):
            eventually(lambda: "desk.forecast" in found(crib, "weather"))
