import json
import stat
from pathlib import Path

import psutil
import pytest

from tests.support.probing import data
from tests.support.waiting import eventually
from toolcrib._protocol.errors import StartupError
from toolcrib_worker._sandbox import landlock
from toolcrib_worker._sandbox.support import support_for

REFUSED = {"refused": "PermissionError"}


def attempt(crib, action, target, tool="snoop.attempt"):
    target = str(target) if isinstance(target, Path) else target
    return data(crib, tool, {"action": action, "target": target})


def test_a_worker_cannot_touch_the_gateways_files(site, crib):
    data_dir = site.gateway.data_dir
    config = next(a for a in psutil.Process(site.gateway.pid).cmdline() if "--config=" in a)
    assert attempt(crib, "list", data_dir) == REFUSED
    for file in (data_dir / "admin.key", data_dir / "toolcrib.db", config.partition("=")[2]):
        for action in ("read", "write", "truncate", "chmod", "chown"):
            assert attempt(crib, action, file) == REFUSED, (action, file)
        assert "refused" in attempt(crib, "link", file)
        assert "refused" in attempt(crib, "setxattr", file)
        assert attempt(crib, "run", f"cat {file}") == {"done": ""}
    assert attempt(crib, "symlink", data_dir / "admin.key") == {"done": None}
    assert attempt(crib, "read", "pointer") == attempt(crib, "chmod", "pointer") == REFUSED
    assert stat.S_IMODE((data_dir / "admin.key").stat().st_mode) == 0o600


def test_a_worker_cannot_reach_the_gateway_its_host_its_template_or_a_sibling(
    site, crib, new_client
):
    sibling = data(new_client(), "snoop.facts")
    me = data(crib, "snoop.facts")["pid"]
    gateway = psutil.Process(site.gateway.pid)
    others = {gateway.pid, *(p.pid for p in gateway.children(recursive=True))} - {me}
    assert sibling["pid"] in others
    for pid in filter(psutil.pid_exists, others):
        for action in ("signal", "prlimit", "renice"):
            assert attempt(crib, action, pid) == REFUSED, action
        for file in ("environ", "mem", "maps"):
            assert attempt(crib, "read", f"/proc/{pid}/{file}") == REFUSED, file
    for action in ("list", "chmod"):
        for folder in (sibling["cwd"], f"/proc/{sibling['pid']}/cwd", ".."):
            assert attempt(crib, action, folder) == REFUSED, (action, folder)
    assert "done" in attempt(crib, "signal", me)
    assert "done" in attempt(crib, "prlimit", 0)
    assert "done" in attempt(crib, "read", "/proc/self/environ")


def test_the_sandbox_is_in_place_before_the_import(crib):
    assert data(crib, "snoop.facts")["at_import"] == REFUSED
    assert {worker.sandbox for worker in crib.admin.workers()} == {"landlock+seccomp"}


def test_the_environment_holds_only_what_is_allowed(crib):
    plain, granted = (data(crib, f"{name}.facts")["env"] for name in ("snoop", "granted"))
    assert "marker-77aa01" not in json.dumps([plain, granted])
    assert "SHARED" not in plain
    assert (granted["SHARED"], granted["SET"]) == ("shared", "a=b")


def test_the_home_works_as_any_folder_and_the_temporary_one_goes_with_the_worker(site, crib):
    facts = data(crib, "snoop.facts")
    assert facts["env"]["HOME"] == facts["cwd"] != facts["env"]["TMPDIR"]
    assert attempt(crib, "copy", site.readable / "file") == {"done": "copy"}
    assert "done" in attempt(crib, "chmod", "copy")
    assert stat.S_IMODE(Path(facts["cwd"], "copy").stat().st_mode) == 0o751  # Never setuid.
    script = "echo 'echo ran' > script && chmod +x script && ./script"
    assert attempt(crib, "run", script) == {"done": "ran\n"}
    psutil.Process(facts["pid"]).kill()
    eventually(lambda: not Path(facts["env"]["TMPDIR"]).exists())
    assert Path(facts["cwd"], "script").exists()


def test_grants_give_what_they_say_and_no_more(site, crib):
    assert attempt(crib, "read", site.readable / "file") == {"done": "contents"}
    for action in ("write", "chmod", "fchmod"):
        assert attempt(crib, action, site.readable / "file") == REFUSED
        assert "done" in attempt(crib, action, site.writable / "file")
    assert attempt(crib, "read", site.closed / "file") == REFUSED
    assert attempt(crib, "read", site.readable / "file", "granted.attempt") == REFUSED


def test_a_refusal_names_the_grant_to_add(site, crib):
    file = str(site.closed / "file")
    error = crib.tools.call("snoop.insist", {"action": "read", "target": file}).error
    assert f'snoop.py, read: ["{file}"]}}]' in error


def test_a_path_in_an_admins_settings_opens_for_that_worker_alone(site, crib, new_client):
    assert crib.toolkits.configure("snoop", {"folder": str(site.closed)}, name="own").status == "ok"
    assert "done" in attempt(crib, "write", site.closed / "new", "own.attempt")
    assert attempt(crib, "read", site.closed / "file") == REFUSED
    reply = new_client("agent").toolkits.configure("snoop", {"folder": str(site.closed)})
    assert "only by the operator or an admin" in reply.message


def test_a_grant_that_would_expose_the_data_directory_is_refused(site, crib):
    assert crib.toolkits.get("greedy") is None
    assert f"would expose {site.gateway.data_dir}" in site.gateway.log
    reply = crib.toolkits.configure("snoop", {"folder": str(site.gateway.data_dir.parent)})
    assert "would expose" in reply.message


@pytest.mark.parametrize(("version", "name"), [(0, "none"), (5, "partial")])
def test_an_old_kernel_is_named_and_refused_where_the_sandbox_is_required(
    monkeypatch, version, name
):
    monkeypatch.setattr(landlock, "version", lambda: version)
    assert str(support_for("auto")).startswith(f"{name} (")
    with pytest.raises(StartupError, match="sandbox: required"):
        support_for("required")
