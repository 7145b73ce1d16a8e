import pytest

from toolcrib._protocol.errors import StartupError
from toolcrib_worker._host.ready_file import ReadyFile


def test_it_exists_until_the_last_gateway_has_gone(tmp_path):
    (path := tmp_path / "ready").touch()  # Left by a host that was killed.
    ready = ReadyFile(str(path))
    ready.clear()
    assert not path.exists()
    ready.attached("a")
    ready.attached("b")
    ready.detached("a")
    ready.detached("one that was refused")
    assert path.exists()
    ready.detached("b")
    assert not path.exists()


def test_a_file_with_contents_is_never_removed(tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(StartupError, match="Name a new file"):
        ReadyFile(str(path)).clear()
    assert path.read_text() == "mine"


def test_a_missing_folder_stops_the_start(tmp_path):
    with pytest.raises(StartupError, match="No such file or directory"):
        ReadyFile(str(tmp_path / "no" / "ready")).clear()
