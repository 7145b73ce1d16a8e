"""Starting, stopping and starting again."""

import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.probing import PROBE, data, in_background, is_gone, wait_for
from tests.support.waiting import eventually
from toolcrib import UnavailableError
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

TOKEN = "marker-5b2d9a41"


def test_saved_configurations_and_sessions_work_again_after_a_restart():
    with LocalGateway(plugins=[PROBE]) as gateway:
        key = gateway.add_user("ana")
        with gateway.client(key) as crib:
            crib.toolkits.configure("locker", {"token": TOKEN, "extra_tools": 1}, scope="user")
            crib.toolkits.configure("locker", {"token": TOKEN, "label": "brief"}, name="brief")
            assert gateway.stop() == 0
            assert "locked brief" in gateway.log  # Its tear-down ran.
            assert stat.S_IMODE((gateway.data_dir / "homes").stat().st_mode) == 0o700
            for file in filter(Path.is_file, gateway.data_dir.iterdir()):
                assert stat.S_IMODE(file.stat().st_mode) == 0o600
                assert TOKEN.encode() not in file.read_bytes()
                assert key.encode() not in file.read_bytes()
            gateway.start()
            assert "locker.drawer.n0" in [tool.path for tool in crib.tools.list()]
            assert crib.admin.workers() == []
            assert data(crib, "locker.peek")["token"] == TOKEN
            assert data(crib, "brief.peek")["label"] == "brief"


def test_sigterm_lets_running_calls_finish_and_leaves_no_process():
    with LocalGateway(plugins=[PROBE]) as gateway, gateway.client(session=False) as crib:
        worker = data(crib, "probe.pid")
        running = in_background(crib.tools.call, "probe.sleep_in_thread", {"seconds": 1})
        wait_for(crib, "sleeping")
        assert gateway.stop() == 0
        assert running.result().success
        assert is_gone(worker)


def test_the_operators_toolkits_serve_everyone_from_one_worker_under_reserved_names(tmp_path):
    long = tmp_path / ("d" * 120)
    long.mkdir()
    toolkits = [
        {"toolkit": "locker", "name": "shop", "config": {"token": "${SHOP}", "label": 12}},
        {"toolkit": "locker", "name": "down", "config": {"token": TOKEN, "start": "refuse"}},
    ]
    proxy = "http://127.0.0.1:9"
    env = {"SHOP": TOKEN, "TMPDIR": str(long), "http_proxy": proxy, "grpc_proxy": proxy}
    config = {"toolkits": toolkits}
    with (
        LocalGateway(plugins=[PROBE], config=config, env=env, data_dir=long / "data") as gateway,
        gateway.client() as admin,
        gateway.client(gateway.add_user("ana")) as ana,
    ):
        assert data(ana, "shop.peek") == data(admin, "shop.peek")
        assert data(ana, "shop.peek")["label"] == "12"
        assert "operator's" in ana.toolkits.configure("locker", {"token": "x"}, name="shop").message
        down = ana.tools.call("down.peek")
        assert (down.error_code, down.retryable) == ("WORKER_UNAVAILABLE", True)
        assert "was turned down" in down.error
        admin.toolkits.configure("locker", {"token": "new"}, name="added", scope="operator")
        with ana.session(inherit=False) as turn:
            assert data(turn, "added.peek")["token"] == "new"
        eventually(lambda: "does not work yet" in gateway.log)
        assert TOKEN not in gateway.log


def test_a_setting_that_a_toolkit_refuses_stops_the_start():
    config = {"toolkits": [{"toolkit": "locker", "config": {"token": TOKEN, "size": "big"}}]}
    gateway = LocalGateway(plugins=[PROBE], config=config)
    with pytest.raises(UnavailableError, match=r"toolcrib\.yaml, line 1: size: should be"):
        gateway.start()
    assert TOKEN not in gateway.log


def serve(*arguments):
    command = [sys.executable, "-m", "toolcrib", "serve", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.returncode != 0
    assert "Traceback" not in ended.stderr
    return ended.stderr


def test_a_second_gateway_is_refused_the_port_and_the_data_directory(gateway, tmp_path):
    busy = serve(f"--data-dir={tmp_path}", f"--listen={gateway.address}", "--http=off")
    assert f"Cannot listen on {gateway.address}: address already in use" in busy
    assert f"pid {gateway.pid}" in serve(f"--data-dir={gateway.data_dir}", "--listen=0")


def test_a_busy_http_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--http" in serve(f"--data-dir={tmp_path}", "--listen=0", f"--http={port}")
