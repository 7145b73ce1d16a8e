import sys
from pathlib import Path

import pytest

from toolcrib._process.local import default_data_dir


@pytest.mark.parametrize(
    ("platform", "variables", "expected"),
    [
        ("linux", {}, "/home/ana/.local/share/toolcrib"),
        ("darwin", {}, "/home/ana/Library/Application Support/toolcrib"),
        ("linux", {"XDG_DATA_HOME": "/data"}, "/data/toolcrib"),
        ("linux", {"XDG_DATA_HOME": "data"}, "/home/ana/.local/share/toolcrib"),
        ("linux", {"XDG_DATA_HOME": "/data", "TOOLCRIB_DATA_DIR": "~/crib"}, "/home/ana/crib"),
    ],
)
def test_the_data_directory_is_where_the_system_keeps_a_users_data(
    platform, variables, expected, monkeypatch
):
    monkeypatch.setattr(sys, "platform", platform)
    unset = {"HOME": "/home/ana", "XDG_DATA_HOME": "", "TOOLCRIB_DATA_DIR": ""}
    for name, value in (unset | variables).items():
        monkeypatch.setenv(name, value)
    assert default_data_dir() == Path(expected)
