import itertools
import types
from pathlib import Path

import pytest

from toolcrib_worker.testing import LocalGateway

SNOOP = Path(__file__).with_name("snoop.py")
_numbers = itertools.count()

THREADED = """
import os, threading
from toolcrib_worker import Toolkit

thread = threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
kit = Toolkit("threaded")

@kit.tool(side_effects="read")
def alive() -> bool:
    "Whether the import's thread is in this process."
    return thread.is_alive()
"""


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A gateway with the snoop plugin, and folders that it was and was not granted."""
    root = tmp_path_factory.mktemp("site")
    folders = {name: root / name for name in ("readable", "writable", "closed")}
    for folder in folders.values():
        folder.mkdir()
        (folder / "file").write_text("contents")
    (root / "threaded.py").write_text(THREADED)
    (root / "greedy.py").write_text(THREADED.replace("threaded", "greedy"))
    (root / "granted.py").write_text(SNOOP.read_text().replace('"snoop"', '"granted"'))
    plugins = [
        {
            "path": SNOOP,
            "read": folders["readable"],
            "write": folders["writable"],
            "memory_mib": 200,
            "open_files": 100,
        },
        {"path": root / "granted.py", "env": ["SHARED", "SET=a=b"]},
        {"path": root / "threaded.py"},
        {"path": root / "greedy.py", "read": root},
    ]
    env = {"SHARED": "shared", "CLOUD_PASSWORD": "marker-77aa01"}
    config = {"plugins": plugins, "sandbox": "required"}
    with LocalGateway(config=config, env=env, data_dir=root / "data") as gateway:
        yield types.SimpleNamespace(gateway=gateway, **folders)


@pytest.fixture
def new_client(site):
    clients = []

    def new_client(role="admin"):
        clients.append(site.gateway.client(site.gateway.add_user(f"user{next(_numbers)}", role)))
        return clients[-1]

    yield new_client
    for client in clients:
        client.close()


@pytest.fixture
def crib(new_client):
    return new_client()
