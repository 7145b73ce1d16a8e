"""A real MariaDB or MySQL for the tests and the benchmark, made from installed programs."""

import os
import secrets
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from urllib.parse import quote

import pymysql
from pymysql.constants import CLIENT

from tests.support import programs

PASSWORD = "crib-test-Zq7w-never-shown-4f9c2e81"


@dataclass(frozen=True)
class Database:
    host: str
    port: int
    database: str = "mysql"
    username: str = "crib"
    password: str = PASSWORD
    ssl_mode: str = "disable"

    @property
    def settings(self):
        return dict(vars(self))

    @property
    def url(self):
        login = f"{self.username}:{quote(self.password, safe='')}"
        return f"mysql://{login}@{self.host}:{self.port}/{self.database}?ssl-mode=DISABLED"

    def connect(self):
        return pymysql.connect(
            host=self.host,
            port=self.port,
            database=self.database,
            user=self.username,
            password=self.password,
            autocommit=True,
            ssl_disabled=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )

    def run(self, sql):
        """Run one or several statements, and return the last one's rows as tuples."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            while cursor.nextset():
                pass
            return list(cursor.fetchall())

    @contextmanager
    def new_database(self):
        name = f"toolcrib_{secrets.token_hex(6)}"
        self.run(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        try:
            yield replace(self, database=name)
        finally:
            self.run(f"DROP DATABASE {name}")


@contextmanager
def temporary_server(flavour, *, zone="UTC", files=None):
    """`flavour` is `mariadb` or `mysql`. `files` gives the text of options that name a file."""
    program = programs.require("mariadbd" if flavour == "mariadb" else programs.MYSQL)
    server = Database("127.0.0.1", programs.free_port())
    with programs.server_folder() as folder, (folder / "log").open("wb") as log:
        account = f"CREATE USER crib IDENTIFIED BY '{PASSWORD}';\n"
        grant = "GRANT ALL ON *.* TO crib WITH GRANT OPTION;\n"
        files = {"init-file": account + grant} | (files or {})
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-flush-method=nosync"]
        options = [f"--{k}={programs.write_private(folder / k, v)}" for k, v in files.items()]
        options += [f"--port={server.port}", f"--bind-address={server.host}", "--skip-name-resolve"]
        options += [f"--socket={folder}/socket", "--skip-log-bin", "--secure-file-priv="]
        options += ["--innodb-flush-log-at-trx-commit=0", "--local-infile=1"]
        if flavour == "mariadb":
            create = ["mariadb-install-db", *common, "--skip-test-db", "--skip-name-resolve"]
            options.append("--debug-no-sync")
        else:
            create = [program, *common, "--initialize-insecure"]
            options += ["--mysqlx=off", "--performance-schema=off"]
        how = {"cwd": folder, "stdout": log, "stderr": log, "env": os.environ | {"TZ": zone}}
        how |= programs.unprivileged()
        subprocess.run(create, check=False, **how)
        with subprocess.Popen([program, *common, *options], **how) as process:
            try:
                _wait_until_serving(server, process, folder / "log")
                yield server
            finally:
                process.kill()


def _wait_until_serving(server, process, log):
    deadline = time.monotonic() + 120
    while True:
        try:
            return server.connect().close()
        except pymysql.Error:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{process.args[0]} did not start:\n{log.read_text()}") from None
        time.sleep(0.05)
