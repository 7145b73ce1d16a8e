"""Servers, roles and URLs as they are found in use."""

import pytest

from tests.support import programs
from tests.support.postgres import temporary_cluster
from tests.workers.toolkits.sql.postgres.calling import configured, refusal
from toolcrib_worker.toolkits.postgres._url import parse_url


async def test_a_name_means_the_table_that_the_urls_search_path_leads_to(database):
    database.run(
        "CREATE SCHEMA app; CREATE TABLE app.orders (ours int); CREATE TABLE orders (n int)"
    )
    async with configured({"url": f"{database.url}&schema=app,public&connection_limit=1"}) as pg:
        assert (await pg.data("db_list_tables"))["tables"] == ["orders", "public.orders"]
        described = await pg.data("db_describe_table", table_name="orders")
        queried = await pg.data("db_query", sql="SELECT * FROM orders")
    assert described["columns"][0]["column_name"] == queried["columns"][0]["name"] == "ours"


@pytest.mark.parametrize(
    ("url", "more"),
    [
        ("postgresql+asyncpg://u:p@h/d?ssl=require", {"sslmode": "require"}),
        ("jdbc:postgresql://h/d?user=u&password=p&currentSchema=app", {"schema": "app"}),
        ("postgres://u:p@h/d?pgbouncer=true&supa=base-pooler.x", {}),
        ("postgresql://u:p@h/d?serverVersion=16&charset=utf8", {}),
        ("postgis://u:p@h/d?sslmode=no-verify", {"sslmode": "require"}),
    ],
)
def test_the_urls_that_orms_and_hosts_hand_out_are_read(url, more):
    assert parse_url(url) == {"user": "u", "password": "p", "host": "h", "dbname": "d"} | more


async def test_the_servers_warning_comes_with_the_result(db, items, plain_role):
    db.run(f"GRANT SELECT ON items TO {plain_role.username}")
    async with configured(plain_role.settings) as pg:
        result = await pg.toolkit.call("db_execute", {"sql": "GRANT SELECT ON items TO PUBLIC"})
    assert result.warnings == ['no privileges were granted for "items"']


async def test_describing_a_table_says_that_policies_apply(db, items, plain_role):
    db.run(f"GRANT SELECT ON items TO {plain_role.username}")
    db.run("ALTER TABLE items ENABLE ROW LEVEL SECURITY")
    async with configured(plain_role.settings) as pg:
        security = (await pg.data("db_describe_table", table_name="items"))["row_security"]
        assert security["policies"] == [] and "no rows if there is none" in security["note"]
        db.run("CREATE POLICY first ON items USING (id = 1)")
        security = (await pg.data("db_describe_table", table_name="items"))["row_security"]
        assert [(p["name"], p["using"]) for p in security["policies"]] == [("first", "(id = 1)")]
        assert "[row security]" in await pg.data("db_schema")


async def test_each_address_that_fails_has_its_cause(db):
    said = str(await refusal(db.settings, host="127.0.0.1,127.0.0.2", port=programs.free_port()))
    assert said.count("Connection refused") == 2 and '"127.0.0.2"' in said


@pytest.mark.slow
async def test_a_write_on_a_standby_says_what_the_server_is():
    with temporary_cluster() as cluster:
        cluster.stop()
        programs.write_private(cluster.folder / "data" / "standby.signal", "")
        cluster.start()
        async with configured(cluster.server.settings) as pg:
            assert (
                "read-only standby"
                in (await pg.failure("db_execute", sql="CREATE TABLE t ()")).error
            )


@pytest.mark.parametrize(
    "text",
    [
        "UPDATE items SET id = nextval('numbers')",
        "DELETE FROM items WHERE pg_terminate_backend(0)",
        "TRUNCATE items",
    ],
)
def test_what_a_rollback_would_not_undo_or_show_has_no_preview(db, items, gateway, new_key, text):
    db.run("CREATE SEQUENCE IF NOT EXISTS numbers")
    tools = {"change": {"description": "x", "side_effects": "write", "sql": text}}
    with gateway.client(new_key(), on_approval=None) as crib:
        crib.toolkits.configure("postgres", db.settings | {"tools": tools})
        approval = crib.approvals.get(crib.tools.call("postgres.change").approval_id)
    assert approval.preview is None and "no preview" in approval.preview_error
    assert db.run("SELECT is_called FROM numbers") == [(False,)]
