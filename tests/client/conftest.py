import os

import pytest


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """Keeps the tests away from a gateway that the developer runs."""
    for name in ("TOOLCRIB_URL", "TOOLCRIB_KEY"):
        monkeypatch.setenv(name, "")  # So that what a test sets directly is undone too.
        del os.environ[name]
    monkeypatch.setenv("TOOLCRIB_DATA_DIR", str(tmp_path / "no-gateway"))
