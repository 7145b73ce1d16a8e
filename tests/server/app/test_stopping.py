import subprocess
import sys
from contextlib import contextmanager

import pytest

from toolcrib import ToolcribError
from toolcrib._cli.app import run
from toolcrib._process.local import gateway_pid
from toolcrib_server.app.stopping import stop_gateway

HOLDER = """
import pathlib, signal, sys
from toolcrib_server.datadir import DataDir

signal.signal(signal.SIGTERM, lambda *_: print("signalled", flush=True))
with DataDir(pathlib.Path(sys.argv[1])).locked(as_gateway=sys.argv[2] == "True"):
    print("holding", flush=True)
    sys.stdin.read()
"""


@contextmanager
def holder(folder, *, as_gateway):
    command = [sys.executable, "-c", HOLDER, folder, str(as_gateway)]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:
        assert process.stdout.readline() == "holding\n"
        yield process


def test_a_process_that_is_not_the_gateway_gets_no_signal(tmp_path):
    """Its id is in the file, as that of a gateway that was killed could be by now."""
    with holder(tmp_path, as_gateway=False) as process:
        assert (tmp_path / "lock").read_text() == f"{process.pid}\n"
        assert stop_gateway(tmp_path, 1).startswith("No gateway is serving")
        assert process.communicate()[0] == ""


def test_a_gateway_that_drains_for_too_long_is_named_and_left(tmp_path):
    with holder(tmp_path, as_gateway=True) as process:
        (tmp_path / "lock").write_text("")
        with pytest.raises(ToolcribError, match=rf"pid {process.pid}\) is still draining"):
            stop_gateway(tmp_path, 0)
        assert process.stdout.readline() == "signalled\n"
        assert gateway_pid(tmp_path) == process.pid
    assert gateway_pid(tmp_path) is None


def test_the_local_gateway_is_not_taken_for_the_one_that_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TOOLCRIB_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("TOOLCRIB_URL", "127.0.0.1:1")
    for arguments, code in ([], 2), (["--data-dir", str(tmp_path / "none")], 0):
        with pytest.raises(SystemExit) as ended:
            run(["stop", *arguments])
        assert ended.value.code == code
    out, err = capsys.readouterr()
    assert "only a local one" in err
    assert "No gateway is serving" in out
