import sqlite3
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from tests.support.mysql import temporary_server
from tests.workers.toolkits.sql import calling
from toolcrib_worker.toolkits.mysql import mysql
from toolcrib_worker.toolkits.postgres import postgres
from toolcrib_worker.toolkits.sqlite import sqlite

TOOLKITS = {"postgres": postgres, "sqlite": sqlite, "mariadb": mysql, "mysql": mysql}
SHOP = """
CREATE TABLE customers (id integer PRIMARY KEY, name varchar(40) NOT NULL);
CREATE TABLE orders (
  id integer PRIMARY KEY, customer_id integer NOT NULL, cents integer NOT NULL DEFAULT 0,
  FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1, 'ana'), (2, 'bo');
INSERT INTO orders VALUES (1, 1, 100), (2, 1, 200), (3, 2, 300);
"""


@dataclass
class File:
    path: Path

    @property
    def settings(self):
        return {"path": str(self.path)}

    def connect(self):
        return sqlite3.connect(self.path, isolation_level=None)

    def run(self, sql):
        with closing(self.connect()) as connection:
            return list((connection.executescript if ";" in sql else connection.execute)(sql))


@dataclass
class Shop:
    """A fresh database of two customers and their three orders."""

    kind: str
    database: Any

    @property
    def toolkit(self):
        return TOOLKITS[self.kind]

    def run(self, sql):
        return self.database.run(sql)

    def orders(self):
        return dict(self.run("SELECT id, cents FROM orders"))

    def configured(self, **more):
        return calling.configured(self.toolkit, self.database.settings, **{"trusted": True} | more)

    def refusal(self, **more):
        return calling.refusal(self.toolkit, self.database.settings, **{"trusted": True} | more)


def pytest_generate_tests(metafunc):
    """A test of `shop` runs on every database, or on its module's `KINDS`."""
    if "shop" in metafunc.fixturenames:
        kinds = getattr(metafunc.module, "KINDS", TOOLKITS)
        cases = [pytest.param(k, marks=[pytest.mark.slow] * (k == "mysql")) for k in kinds]
        metafunc.parametrize("shop", cases, indirect=True)


@pytest.fixture(scope="session")
def mariadb_server():
    with temporary_server("mariadb", zone="EST5EDT,M3.2.0,M11.1.0") as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with temporary_server("mysql", zone="EST5EDT,M3.2.0,M11.1.0") as server:
        yield server


@pytest.fixture
def shop(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "sqlite":
            database = File(tmp_path / "the shop?#.db")
        else:
            server = request.getfixturevalue(f"{request.param}_server")
            database = stack.enter_context(server.new_database())
        database.run(SHOP)
        yield Shop(request.param, database)


@pytest.fixture
async def sql(shop):
    async with shop.configured() as tools:
        yield tools
