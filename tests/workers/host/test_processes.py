import signal
from pathlib import Path

import psutil
import pytest

from tests.support.probing import PROBE, data, is_gone
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


def test_workers_are_copies_of_one_import(site, crib, new_client):
    imports = site.gateway.log.count("snoop was imported")
    first, second = (data(client, "snoop.facts") for client in (crib, new_client()))
    assert first["forked"] and second["forked"]
    assert first["pid"] != second["pid"]
    assert site.gateway.log.count("snoop was imported") == imports


def test_a_plugin_whose_import_starts_a_thread_is_imported_afresh(site, crib):
    assert data(crib, "threaded.alive")
    assert "Plugin threaded starts a thread" in site.gateway.log


def test_a_template_that_was_killed_is_replaced(site, crib):
    family = psutil.Process(site.gateway.pid).children(recursive=True)
    templates = [process for process in family if process.name() == "tc:template"]
    assert templates
    for template in templates:
        template.kill()
    assert data(crib, "snoop.facts")["forked"]


@pytest.mark.parametrize("mib", [300, 20_000])
def test_a_worker_past_its_memory_is_ended_and_says_so(crib, mib):
    hoard = {"action": "hoard", "target": mib}
    result = crib.tools.call("snoop.insist", hoard)
    if result.success:  # It answered before the host looked.
        result = crib.tools.call("snoop.insist", {"action": "run", "target": "sleep 20"})
    assert result.error_code == "WORKER_CRASHED"
    assert "ran out of memory (the plugin's memory_mib allows 200 MiB)" in result.error
    assert data(crib, "snoop.facts")


def test_open_files_are_limited(crib):
    result = crib.tools.call("snoop.insist", {"action": "open", "target": 101})
    assert "Too many open files" in result.error


def test_what_a_worker_started_dies_with_it_and_not_before(crib, new_client):
    daemon = {"action": "run", "target": "setsid sleep 600 >/dev/null 2>&1 & echo $!"}
    mine, theirs = (int(data(client, "snoop.insist", daemon)) for client in (crib, new_client()))
    psutil.Process(data(crib, "snoop.facts")["pid"]).kill()
    eventually(lambda: is_gone(mine))
    assert not is_gone(theirs)


def test_no_process_or_folder_outlives_a_kill_of_the_host_its_reaper_or_the_gateway(tmp_path):
    config = {"plugins": [{"path": PROBE}]}
    with (
        LocalGateway(config=config, env={"TMPDIR": str(tmp_path)}) as gateway,
        gateway.client(session=False) as crib,
    ):
        for victim in ("host", "reaper", "gateway"):
            data(crib, "probe.spawn", {"detached": True})
            (reaper,) = psutil.Process(gateway.pid).children()
            family = [reaper, *reaper.children(recursive=True)]
            pids = {"gateway": gateway.pid, "reaper": reaper.pid, "host": reaper.children()[0].pid}
            psutil.Process(pids[victim]).send_signal(signal.SIGKILL)
            eventually(lambda family=family: all(is_gone(process.pid) for process in family))
        assert list(tmp_path.iterdir()) == []


def test_without_a_sandbox_or_forks_workers_still_run_and_it_is_said():
    snoop = Path(__file__).with_name("snoop.py")
    config = {"sandbox": "off", "plugins": [{"path": snoop, "fork": False}]}
    with LocalGateway(config=config) as gateway, gateway.client() as crib:
        facts = data(crib, "snoop.facts")
        assert not facts["forked"]
        assert "done" in facts["at_import"]  # So the other tests' refusals are the sandbox's.
        assert [worker.sandbox for worker in crib.admin.workers()] == ["none"]
        assert "Sandbox   none (switched off)" in gateway.log


def test_unused_templates_end_and_a_call_starts_one_again():
    with LocalGateway() as gateway, gateway.client() as crib:
        family = psutil.Process(gateway.pid)
        eventually(lambda: len(family.children(recursive=True)) == 2)  # The reaper and the host.
        assert crib.tools.call("resources.search", {"query": "anything"}).success
