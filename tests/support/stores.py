"""The store behind a test's gateway.

`TOOLCRIB_TEST_STORE=postgres` gives each gateway that names no store a PostgreSQL database.
"""

import os
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest

from toolcrib._process.local import KEY_FILE
from toolcrib_server.access.keys import new_key
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE, DataDir
from toolcrib_server.store.sealing import new_secret_key
from toolcrib_server.store.tables import metadata
from toolcrib_worker.testing import LocalGateway


@pytest.fixture(scope="session", autouse=True)
def _chosen_store(request):
    choice = os.environ.get("TOOLCRIB_TEST_STORE", "")
    assert choice in ("", "postgres"), 'TOOLCRIB_TEST_STORE can only be "postgres".'
    if not choice:
        yield
        return
    server, start, urls = request.getfixturevalue("postgres_server"), LocalGateway.start, {}

    def start_on_postgres(gateway):
        folder = DataDir(gateway.data_dir)
        if "store" not in gateway.config and not (folder.path / STORE_FILE).exists():
            if folder.path not in urls:
                urls[folder.path] = databases.enter_context(server.new_database()).url
                folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                for name, make in [(SECRET_KEY_FILE, new_secret_key), (KEY_FILE, new_key)]:
                    folder.write(name, folder.read(name) or make())
            gateway.config["store"] = urls[folder.path]
        start(gateway)

    with ExitStack() as databases, pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalGateway, "start", start_on_postgres)
        yield


@contextmanager
def _connected(gateway):
    if url := gateway.config.get("store"):
        with psycopg.connect(url) as store:
            yield store
    else:
        with closing(sqlite3.connect(gateway.data_dir / STORE_FILE, timeout=30)) as store, store:
            yield store


def in_store(gateway, sql, *parameters):
    """Run a statement on the gateway's own store, behind its back."""
    with _connected(gateway) as store:
        sql = sql.replace("?", "%s") if gateway.config.get("store") else sql
        cursor = store.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []


def every_row(gateway):
    with _connected(gateway) as store:
        return {name: store.execute(f"SELECT * FROM {name}").fetchall() for name in metadata.tables}


def on_disk(gateway, text):
    if not gateway.config.get("store"):
        return any(text.encode() in file.read_bytes() for file in gateway.data_dir.glob("*.db*"))
    return text in repr(every_row(gateway))
