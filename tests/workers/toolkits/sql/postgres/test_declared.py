"""A declared read takes a shorter way, which must stay right as the database changes."""

from tests.workers.toolkits.sql.postgres.calling import configured

TEXT = {"t": {"type": "string"}}


def declaring(db, sql, params=None):
    tools = {"read": {"description": "Read.", "sql": sql, "params": params or {}}}
    return configured(db.settings, trusted=True, tools=tools, pool_size=1)


async def test_a_parameter_follows_its_columns_new_type(db):
    db.run("CREATE TABLE events AS SELECT '2024-03-05'::date AS at")
    async with declaring(db, "SELECT at FROM events WHERE at >= :t", TEXT) as pg:
        assert (await pg.data("read", t="2024-03-05"))["row_count"] == 1
        db.run("ALTER TABLE events ALTER at TYPE timestamp")
        assert (await pg.data("read", t="2024-03-05 12:00"))["row_count"] == 0


async def test_now_in_a_literal_is_read_at_each_call(db):
    async with declaring(db, "SELECT 'now'::timestamptz AS at") as pg:
        assert await pg.data("read") != await pg.data("read")


async def test_a_function_that_is_replaced_leaves_nothing_in_the_session(db):
    define = (
        "CREATE OR REPLACE FUNCTION tenant(t text) RETURNS text LANGUAGE sql AS $$ SELECT {} $$"
    )
    db.run(define.format("t"))
    async with declaring(db, "SELECT tenant(:t)", TEXT) as pg:
        db.run(define.format("set_config('app.tenant', t, false)"))
        await pg.data("read", t="ana")
        left = await pg.data("db_query", sql="SELECT current_setting('app.tenant', true) AS t")
        assert not left["rows"][0]["t"]


async def test_a_query_in_a_write_counts_the_rows_that_it_changed(pg, items):
    hidden = "WITH x AS (UPDATE items SET name = 'z' RETURNING id) SELECT count(*) FROM x"
    steps = [{"sql": hidden}, {"sql": "SELECT * FROM items"}]
    results = (await pg.data("db_transaction", statements=steps))["results"]
    assert [each["affected"] for each in results] == [3, 0]
