"""A real PostgreSQL for the tests and the demo.

The server is the one that `TOOLCRIB_TEST_DSN` names (a superuser's, since tests make databases and
roles), else a container where a Docker engine answers, else a temporary cluster made from
installed programs. `TOOLCRIB_TEST_POSTGRES=container` insists on the container.
"""

import os
import secrets
import signal
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from urllib.parse import quote

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support import programs

PASSWORD = "crib-test-Zq7w-never-shown-4f9c2e81"
IMAGE = "postgres:17-alpine"


@dataclass(frozen=True)
class Database:
    """Where a database is, and who logs in to it."""

    host: str
    port: int
    database: str = "postgres"
    username: str = "postgres"
    password: str = PASSWORD
    ssl_mode: str = "disable"

    @property
    def settings(self):
        """What `configure` takes."""
        return dict(vars(self))

    @property
    def url(self):
        user, password, database = (
            quote(part, safe="") for part in (self.username, self.password, self.database)
        )
        host = f"[{self.host}]" if ":" in self.host else quote(self.host, safe="")
        return (
            f"postgresql://{user}:{password}@{host}:{self.port}/{database}?sslmode={self.ssl_mode}"
        )

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, client_encoding="UTF8")

    def run(self, sql, params=None):
        """Run SQL (several statements, if there are no parameters) and return rows as tuples."""
        with self.connect() as connection:
            cursor = connection.execute(sql, params)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description is not None else []

    @contextmanager
    def new_database(self, options=""):
        """An empty database on the same server, dropped afterwards."""
        name = f"toolcrib_{secrets.token_hex(6)}"
        self.run(f"CREATE DATABASE {name} {options}")
        try:
            yield replace(self, database=name)
        finally:
            self.run(f"DROP DATABASE {name} WITH (FORCE)")


def wait_until_serving(database, process, log):
    """Poll a server that was just started. It offers no other sign of being ready."""
    deadline = time.monotonic() + 60
    while psycopg.pq.PGconn.ping(database.url.encode()) != psycopg.pq.Ping.OK:
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{process.args[0]} did not start:\n{log.read_text()}")
        time.sleep(0.01)


class Cluster:
    """A server of our own, for tests that must restart or reconfigure one."""

    def __init__(self, folder):
        self.folder = folder
        self.server = Database("127.0.0.1", programs.free_port())
        self._process = None

    def create(self):
        password = programs.write_private(self.folder / "password", PASSWORD)
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256"]
        done = subprocess.run(
            [programs.require("initdb"), *options, "-U", "postgres", "--pwfile", password, "data"],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
            **programs.unprivileged(),
        )
        if done.returncode:
            raise RuntimeError(f"initdb failed:\n{done.stderr}")

    def start(self, **settings):
        settings = {
            "listen_addresses": self.server.host,
            "port": self.server.port,
            "unix_socket_directories": self.folder,
            "max_connections": 300,
            "fsync": "off",
            "full_page_writes": "off",
            **settings,
        }
        postgres = programs.require("initdb").with_name("postgres")
        log = self.folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [postgres, "-D", "data", *(f"--{key}={value}" for key, value in settings.items())],
                cwd=self.folder,
                env={**os.environ, "LC_ALL": "C"},
                stdout=output,
                stderr=output,
                **programs.unprivileged(),
            )
        wait_until_serving(self.server, self._process, log)

    def stop(self):
        if self._process is not None:
            self._process.send_signal(signal.SIGINT)  # PostgreSQL's "fast" shutdown.
            self._process.wait()
            self._process = None


@contextmanager
def temporary_cluster(**settings):
    with programs.server_folder() as folder:
        cluster = Cluster(folder)
        cluster.create()
        try:
            cluster.start(**settings)
            yield cluster
        finally:
            cluster.stop()


def _docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as engine:
            return engine.ping()
    except (docker.errors.DockerException, OSError):
        return False


def source():
    """Where the server comes from: `dsn`, `container` or `cluster`."""
    choice = os.environ.get("TOOLCRIB_TEST_POSTGRES", "")
    if choice not in ("", "container"):
        raise RuntimeError(f'TOOLCRIB_TEST_POSTGRES is "{choice}"; it can only be "container".')
    if not choice and os.environ.get("TOOLCRIB_TEST_DSN"):
        return "dsn"
    if _docker_answers():
        return "container"
    if choice:
        raise RuntimeError("No Docker engine answers. Start one, or run `make test` instead.")
    return "cluster"


@contextmanager
def _from_dsn():
    dsn = os.environ["TOOLCRIB_TEST_DSN"]
    with psycopg.connect(dsn) as connection:
        info = connection.info
        ssl_mode = conninfo_to_dict(dsn).get("sslmode", "prefer")
        server = Database(info.host, info.port, info.dbname, info.user, info.password, ssl_mode)
    # What the server already holds is not ours to touch.
    with server.new_database() as database:
        yield database


@contextmanager
def _from_container():
    from testcontainers.community.postgres import PostgresContainer

    container = PostgresContainer(
        IMAGE, username="postgres", password=PASSWORD, dbname="postgres", driver=None
    ).with_command("postgres -c fsync=off -c max_connections=300")
    with container:
        yield Database(container.get_container_host_ip(), int(container.get_exposed_port(5432)))


@contextmanager
def _from_cluster():
    with temporary_cluster() as cluster:
        yield cluster.server


def throwaway_postgres():
    """A context manager that yields an empty `Database`, and leaves nothing behind."""
    return {"dsn": _from_dsn, "container": _from_container, "cluster": _from_cluster}[source()]()


@pytest.fixture(scope="session")
def postgres_server():
    with throwaway_postgres() as server:
        yield server


@pytest.fixture
def database(postgres_server):
    """A fresh, empty database for one test."""
    with postgres_server.new_database() as database:
        yield database


if __name__ == "__main__" and source() == "cluster":
    programs.obtain("initdb")  # make runs this before the demo.
