import secrets
from dataclasses import replace

import pytest

from tests.support import programs
from tests.support.postgres import temporary_cluster
from tests.workers.toolkits.sql.postgres.calling import configured
from tests.workers.toolkits.sql.postgres.servers import issue


@pytest.fixture(scope="module")
def db(postgres_server):
    """One database for a file's tests, since making one takes longer than most of them."""
    with postgres_server.new_database() as database:
        yield database


@pytest.fixture
async def pg(db):
    async with configured(db.settings) as tools:
        yield tools


@pytest.fixture
def items(db):
    """A table of three rows. Calling this gives them as they now stand."""
    db.run(
        "DROP TABLE IF EXISTS items CASCADE;"
        "CREATE TABLE items (id int PRIMARY KEY, name text);"
        "INSERT INTO items VALUES (1, 'a'), (2, 'b'), (3, 'c')"
    )
    return lambda: dict(db.run("SELECT id, name FROM items"))


@pytest.fixture
def plain_role(db):
    """The same database, as a new role that has been granted nothing."""
    name = f"toolcrib_{secrets.token_hex(6)}"
    password = "p@ss/w:rd 'x' ?#%"
    db.run(f"CREATE ROLE {name} LOGIN PASSWORD $${password}$$")
    yield replace(db, username=name, password=password)
    db.run(f"DROP OWNED BY {name}; DROP ROLE {name}")


@pytest.fixture(scope="session")
def authority():
    return issue("Test authority")


@pytest.fixture(scope="session")
def cluster(authority):
    """A server of our own, with TLS. Its certificate is for `localhost`."""
    with temporary_cluster() as cluster:
        own, data = issue("localhost", authority), cluster.folder / "data"
        programs.write_private(data / "server.crt", own.pem)
        programs.write_private(data / "server.key", own.key_pem)
        programs.write_private(data / "root.crt", authority.pem)
        rules = data / "pg_hba.conf"
        rules.write_text("hostssl all by_certificate all cert\n" + rules.read_text())
        cluster.server.run("CREATE ROLE by_certificate LOGIN")
        cluster.server.run("ALTER SYSTEM SET ssl = on")
        cluster.server.run("ALTER SYSTEM SET ssl_ca_file = 'root.crt'")
        cluster.stop()
        cluster.start()
        yield cluster
