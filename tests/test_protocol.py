"""`make proto-check` refuses a change to proto/ that would break a released client or worker."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


@pytest.fixture
def checkout(tmp_path):
    """Without git, so with no tag or remote to compare with."""
    shutil.copy(ROOT / "Makefile", tmp_path)
    for folder in ("proto", "pins"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def make(checkout, target):
    ready = [f"--old-file={sys.prefix}/.ready", "--old-file=.tools/protoc/.ready"]
    command = ["make", f"VENV={sys.prefix}", *ready, target]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True)


def edit(checkout, old, new):
    file = checkout / "proto/toolcrib/v1/worker.proto"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("new", "complaint"),
    [
        ("", "was deleted"),
        ("uint32 call_credit = 99;", "was deleted"),
        ("string call_credit = 3;", "changed type"),
        ("uint32 allowance = 3;", "changed name"),
    ],
)
def test_a_breaking_change_fails_the_check(checkout, new, complaint):
    edit(checkout, "uint32 call_credit = 3;", new)
    done = make(checkout, "proto-check")
    assert done.returncode
    assert complaint in done.stdout


def test_a_new_field_passes_and_is_held_to_from_the_next_release(checkout):
    before, after = "message Pong {}", "message Pong { bool tired = 1; }"
    edit(checkout, before, after)
    assert make(checkout, "proto-baseline").returncode == 0
    edit(checkout, after, before)
    assert '"tired" on message "Pong" was deleted' in make(checkout, "proto-breaking").stdout


def test_renewing_the_baseline_does_not_excuse_a_break(checkout):
    edit(checkout, "uint32 call_credit = 3;", "")
    assert make(checkout, "proto-baseline").returncode
    baseline = "pins/protocol.binpb"
    assert (checkout / baseline).read_bytes() == (ROOT / baseline).read_bytes()
