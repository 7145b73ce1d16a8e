"""Settings as people type them, and what each owner may set."""

import json
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from tests.workers.toolkits.sql.postgres.calling import configured, refusal
from toolcrib_worker.toolkits.postgres import postgres


def as_keywords(db, password):
    quoted = password.replace("'", "\\'")
    where = f"host={db.host} port={db.port} dbname={db.database}"
    return f"{where} user={db.username} password='{quoted}'"


FORMS = {
    "fields": lambda db: db.settings,
    "aliases": lambda db: {
        "host": db.host,
        "port": str(db.port),
        "dbname": db.database,
        "user": db.username,
        "password": db.password,
        "sslmode": db.ssl_mode.upper(),
    },
    "uri": lambda db: {"url": db.url},
    "uri with a raw password": lambda db: {
        "url": f"postgres://{db.username}:{db.password}@{db.host}:{db.port}/{db.database}"
    },
    "uri without the password": lambda db: {
        "url": f"postgresql+psycopg://{db.username}@{db.host}:{db.port}/{db.database}",
        "password": db.password,
    },
    "keywords": lambda db: {"url": as_keywords(db, db.password)},
    "a field over the url": lambda db: {"url": as_keywords(db, "old"), "password": db.password},
    "a form with blanks": lambda db: db.settings | {"url": "", "max_rows": None, "timezone": ""},
}


async def test_each_way_of_writing_settings_connects(plain_role):
    for name, form in FORMS.items():
        async with configured(form(plain_role)) as pg:
            who = await pg.value("SELECT array[current_user, current_database()]")
        assert who == [plain_role.username, plain_role.database], name


def test_the_schema_requires_the_separate_fields_and_marks_the_secrets():
    schema = postgres.spec.schema
    members = schema["properties"]
    assert schema["required"] == ["host", "database", "username", "password"]
    assert [name for name in members if members[name].get("writeOnly")] == ["password", "url"]
    defaults = [members[name]["default"] for name in ("port", "ssl_mode", "max_rows")]
    assert defaults == [5432, "verify-full", 1000]


async def test_missing_settings_are_all_named():
    error = await refusal({"host": "127.0.0.1"})
    assert [problem.field for problem in error.problems] == ["database", "username", "password"]


@pytest.mark.parametrize(
    ("change", "field", "advice"),
    [
        ({"databse": "x"}, "databse", 'Did you mean "database"?'),
        ({"ssl_mode": "on"}, "ssl_mode", "'verify-ca' or 'verify-full'"),
        ({"port": "abc"}, "port", "integer"),
        ({"host": "127.0.0.1:5432"}, "host", "give that as port, as in host="),
        ({"host": "postgresql://u:hunter2@127.0.0.1/d"}, "host", "give that as url"),
        ({"host": "a..b"}, "host", "was not found"),
        ({"username": "a\0"}, "username", "NUL"),
        ({"timezone": "UTC+2"}, "timezone", "Europe/Paris"),
        ({"timezone": "Mars/Olympus"}, "timezone", "Mars/Olympus"),
        ({"password": "hunter2"}, "password", "password authentication failed"),
        ({"database": "nope"}, "database", 'database "nope" does not exist'),
        ({"url": "mysql://u:hunter2@127.0.0.1/d"}, "url", "Write postgresql://"),
        ({"url": "postgres://u:hunter2@127.0.0.1/d?sslmod=require"}, "url", '"sslmode"?'),
        ({"url": "password=my hunter2=x"}, "url", "single quotes"),
        ({"url": "password=hunter2 connect_timeout=soon"}, "url", "whole number"),
        ({"url": "password=hunter2 replication=true"}, "url", "Remove replication"),
        ({"url": "port=1,2"}, "url", "different ports"),
        ({"url": "password=" + "hunter2" * 2000}, "url", "longer than 8192"),
        ({"ssl_root_cert": "-----BEGIN CERTIFICATE-----\nAA"}, "ssl_root_cert", "whole PEM"),
        ({"ssl_mode": "verify-ca"}, "ssl_root_cert", "your own authority"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_setting_is_named_with_a_remedy_and_no_password(db, change, field, advice):
    error = await refusal(db.settings | change)
    assert [problem.field for problem in error.problems] == [field]
    assert advice in str(error)
    assert db.password not in str(error)
    assert "hunter2" not in str(error)


async def test_a_closed_port_says_what_to_check(db):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        error = await refusal(db.settings, host="127.0.0.1", port=held.getsockname()[1])
    assert "Check host and port" in str(error)


async def test_a_server_that_never_answers_is_given_up_on(db):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        where = {"host": "127.0.0.1", "port": silent.getsockname()[1]}
        error = await refusal(db.settings, url="connect_timeout=1", **where)
    assert "did not answer within 1 s" in str(error)


async def test_only_a_superuser_is_warned_of(db, plain_role):
    async with configured(db.settings) as pg:
        assert "superuser" in pg.toolkit.warnings[0]
    async with configured(plain_role.settings) as pg:
        assert pg.toolkit.warnings == []


async def test_the_manuals_role_can_do_what_it_says_and_no_more(cluster):
    manual = (Path(__file__).parents[5] / "docs/tools/databases.md").read_text()
    grants = manual.partition("```sql\n")[2].partition("```")[0]
    with cluster.server.new_database() as shop:
        shop.run("CREATE TABLE orders (id serial)")
        shop.run(grants.replace("DATABASE shop", f"DATABASE {shop.database}"))
        shop.run("CREATE TABLE later ()")
        async with configured(
            replace(shop, username="agent", password="choose-one").settings
        ) as pg:
            await pg.data("db_execute", sql="INSERT INTO orders DEFAULT VALUES")
            assert await pg.rows("TABLE later") == []
            for sql in ("DELETE FROM orders", "SELECT pg_read_file('PG_VERSION')"):
                assert (await pg.failure("db_execute", sql=sql)).data["sqlstate"] == "42501"


@pytest.mark.parametrize(
    "keyword", ["passfile", "sslkey", "sslcert", "sslrootcert", "sslcrl", "service", "hostaddr"]
)
async def test_keywords_that_reach_past_the_database_are_for_admins(db, tmp_path, keyword):
    error = await refusal(db.settings, url=f"{keyword}={tmp_path}/mine")
    assert "Only the operator or an admin" in str(error)


async def test_a_socket_is_for_admins(cluster):
    server, folder = cluster.server, str(cluster.folder)
    for settings in (
        server.settings | {"host": folder},
        server.settings | {"host": f"127.0.0.1,{folder}"},
        {"url": f"{server.url}&host={folder}"},
    ):
        assert "Only the operator or an admin" in str(await refusal(settings))
    async with configured(server.settings, host=folder, trusted=True) as pg:
        assert await pg.value("SELECT inet_client_addr()") is None


@pytest.fixture
def home(tmp_path, monkeypatch, db):
    """A home directory that holds the database's password in each way that libpq knows."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".pgpass").write_text(f"*:*:*:*:{db.password}\n")
    (tmp_path / ".pgpass").chmod(0o600)
    lines = [f"host={db.host}", f"port={db.port}", f"dbname={db.database}", f"user={db.username}"]
    (tmp_path / ".pg_service.conf").write_text(
        "\n".join(["[shop]", *lines, f"password={db.password}", ""])
    )
    return tmp_path


async def test_the_machines_password_is_never_picked_up(db, home, monkeypatch):
    for variables in (
        {},
        {"PGPASSWORD": db.password},
        {"PGPASSFILE": str(home / ".pgpass")},
        {"PGSERVICE": "shop"},
    ):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            assert "no password supplied" in str(await refusal(db.settings, password=""))


async def test_the_machines_variables_do_not_shape_the_session(db, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c search_path=leaked")
    async with configured(db.settings) as pg:
        assert "leaked" not in await pg.value("SHOW search_path")


async def test_an_admin_may_name_a_password_file_or_a_service(db, home):
    by_file = db.settings | {"password": "", "url": f"passfile={home}/.pgpass"}
    for settings in (by_file, {"url": "service=shop"}):
        async with configured(settings, trusted=True) as pg:
            assert await pg.value("SELECT current_database()") == db.database


def test_the_tool_list_is_cheap_for_a_model_to_read():
    tools = postgres.spec.tools
    listing = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in tools
    ]
    # JSON like this takes about 3.8 characters a token.
    assert len(json.dumps(listing, separators=(",", ":"))) < 1500 * 3.5
    for tool in tools:
        assert "Use it" in tool.description
        assert "Returns" in tool.description
