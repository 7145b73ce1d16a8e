import stat
import subprocess
import sys

import pytest

from tests.support.containers import ROOT, run

SCRIPT = ROOT / "deploy" / "write_secrets.py"


def values(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


def test_make_up_writes_private_secrets_once_and_starts_compose(tmp_path):
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    make = ["make", "-sf", ROOT / "Makefile", "up", f"PYTHON={sys.executable}", "COMPOSE=echo"]
    printed = run(*make, cwd=tmp_path, umask=0)
    first = values(tmp_path / ".env")

    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600
    assert not any(value in printed for value in first.values())
    assert run(*make, cwd=tmp_path) == "up --build --detach --wait\n"
    assert values(tmp_path / ".env") == first

    run(sys.executable, SCRIPT, tmp_path / "other")
    assert len({*first.values(), *values(tmp_path / "other").values()}) == 2 * len(first)


@pytest.mark.parametrize(
    "mine",
    [
        b"A=1\nTOOLCRIB_ADMIN_KEY=mine",
        b"\xef\xbb\xbfTOOLCRIB_ADMIN_KEY=mine\r\n",
        b"export TOOLCRIB_ADMIN_KEY='mine'\n# TOOLCRIB_HOST_TOKEN=old\n",
    ],
)
def test_a_file_that_exists_gains_only_what_it_lacks(mine, tmp_path):
    (file := tmp_path / ".env").write_bytes(mine)
    run(sys.executable, SCRIPT, file)
    assert file.read_bytes().startswith(mine)
    assert file.read_bytes().count(b"TOOLCRIB_ADMIN_KEY") == 1
    for name in (b"STORE_PASSWORD", b"SECRET_KEY", b"HOST_TOKEN"):
        assert b"\nTOOLCRIB_" + name + b"=" in file.read_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_missing_folder_is_named(tmp_path):
    done = subprocess.run([sys.executable, SCRIPT, tmp_path / "no" / ".env"], capture_output=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Cannot write {tmp_path}/no/.env: No such file".encode())


def test_git_ignores_the_secrets():
    assert "/.env" in (ROOT / ".gitignore").read_text().splitlines()
