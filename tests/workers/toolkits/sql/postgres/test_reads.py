"""db_query, db_stream and db_explain: nothing written, nothing unbounded, nothing left running."""

import asyncio
import ctypes

import psutil
import pytest

from tests.support.waiting import eventually_async
from tests.workers.toolkits.sql.postgres.calling import busy, configured, sleeping
from toolcrib_worker.toolkits.postgres import _wire

ENDLESS = "SELECT generate_series(1, 1000000000000) AS n"


@pytest.mark.parametrize("tool", ["db_query", "db_stream"])
async def test_a_read_cannot_write(pg, items, tool):
    before = items()
    for sql, sqlstate in {
        "DELETE FROM items": "25006",
        "SELECT 1; COMMIT; INSERT INTO items VALUES (9, 'z')": "42601",
        "WITH gone AS (DELETE FROM items RETURNING *) SELECT * FROM gone": "25006",
        "EXPLAIN ANALYZE DELETE FROM items": "25006",
        "DROP TABLE items": "25006",
    }.items():
        assert (await pg.failure(tool, sql=sql)).data["sqlstate"] == sqlstate, sql
        assert items() == before


async def test_a_write_that_slips_past_read_only_is_rolled_back(db, items):
    # PostgreSQL 15 and earlier allow this.
    db.run("""CREATE FUNCTION slip() RETURNS void LANGUAGE plpgsql
        AS $$ BEGIN RESET transaction_read_only; DELETE FROM items; END $$""")
    async with configured(db.settings, allow_functions=["slip"]) as pg:
        assert (await pg.toolkit.call("db_query", {"sql": "SELECT slip()"})).error_code != "DENIED"
    assert len(items()) == 3


async def test_two_statements_get_advice(pg):
    assert "one statement" in (await pg.failure("db_query", sql="SELECT 1; SELECT 2")).error


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT ';'", ";"),
        ("SELECT 1;", 1),
        ("SELECT 'DROP TABLE x' AS \"delete\"", "DROP TABLE x"),
        ("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY n) FROM generate_series(1, 2) n", 1.5),
        ("EXPLAIN (COSTS false) SELECT 1", "Result"),
        ("SHOW transaction_read_only", "on"),
        ("VALUES (7)", 7),
    ],
)
async def test_whatever_the_database_allows_as_a_read_runs(pg, sql, expected):
    assert await pg.value(sql) == expected


@pytest.mark.parametrize("tool", ["db_query", "db_stream", "db_execute"])
async def test_copy_with_the_client_is_refused_and_the_next_call_works(pg, items, tool):
    assert "COPY" in (await pg.failure(tool, sql="COPY items TO STDOUT")).error
    assert "COPY" in (await pg.failure(tool, sql="COPY items FROM STDIN")).error
    assert await pg.value("SELECT count(*) FROM items") == 3


async def test_the_row_cap_stops_a_huge_result_while_fetching(db):
    sql = "/* x */ WITH g AS (SELECT generate_series(1,100000000)) SELECT * FROM g"
    async with configured(db.settings, max_rows=10) as pg:
        before = psutil.Process().memory_info().rss
        data = await pg.data("db_query", sql=sql)
        assert psutil.Process().memory_info().rss - before < 50 * 2**20
        assert busy(db) == []
        # Reading this one to its end would outlast any timeout.
        assert (await pg.data("db_query", sql=ENDLESS))["truncated"]
    assert data["rows"] == [{"generate_series": n} for n in range(1, 11)]
    assert (data["row_count"], data["truncated"]) == (10, True)


async def test_the_server_sees_the_sql_as_it_was_written(pg):
    sql = "/* x */ SELECT current_query()"
    assert await pg.value(sql) == sql


@pytest.mark.parametrize("cap", [1, 8, 10])
async def test_truncated_is_true_only_past_the_cap(db, cap):
    async with configured(db.settings, max_rows=cap) as pg:
        for count in (cap - 1, cap, cap + 1):
            data = await pg.data("db_query", sql="SELECT generate_series(1, $1)", params=[count])
            assert (data["row_count"], data["truncated"]) == (min(count, cap), count > cap)


async def test_the_byte_cap_counts_rows_as_json(db):
    sql = "SELECT repeat(chr(1), 50) AS v FROM generate_series(1, 10)"  # 308 bytes a row.
    async with configured(db.settings, max_bytes=1024) as pg:
        data = await pg.data("db_query", sql=sql)
        too_large = await pg.failure("db_query", sql="SELECT repeat('x', 2000)")
    assert (data["row_count"], data["truncated"]) == (3, True)
    assert too_large.error_code == "TOO_LARGE"
    assert "substr(column" in too_large.error


async def test_an_enormous_row_is_not_read_to_its_end(pg, monkeypatch):
    monkeypatch.setattr(_wire, "_MAX_CHUNK_BYTES", 4 * 2**20)  # The true limit takes seconds.
    # A row this small can arrive in the unmeasured reads, or fit memory that earlier tests freed.
    monkeypatch.setattr(_wire, "_UNMEASURED_READS", 0)
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    result = await pg.failure("db_query", sql="SELECT repeat(repeat('x', 1000), 40000)")
    assert result.error_code == "TOO_LARGE"
    assert "far larger" in result.error
    assert await pg.value("SELECT 1") == 1


async def test_a_calls_timeout_ends_the_query_on_the_server(pg, db):
    result = await pg.failure("db_query", sql="SELECT pg_sleep(60)", timeout=1)
    assert result.error_code == "TIMEOUT"
    assert busy(db) == []


async def test_the_statement_timeout_setting_applies_however_long_the_caller_waits(db):
    async with configured(db.settings, statement_timeout=0.1) as pg:
        result = await pg.failure("db_query", sql="SELECT pg_sleep(600)", timeout=600)
    assert (result.error_code, result.data["sqlstate"]) == ("TIMEOUT", "57014")


async def test_a_roles_own_timeout_is_never_raised(db, plain_role):
    db.run(f"ALTER ROLE {plain_role.username} SET statement_timeout = '7s'")
    async with configured(plain_role.settings) as pg:
        assert await pg.value("SHOW statement_timeout") == "7s"


@pytest.mark.parametrize("tool", ["db_query", "db_stream", "db_execute"])
async def test_a_caller_who_goes_away_ends_the_query_and_keeps_the_connection(pg, db, tool):
    call = asyncio.create_task(pg.data(tool, sql="SELECT pg_sleep(60)"))
    (pid,) = await eventually_async(lambda: sleeping(db))
    call.cancel()
    await asyncio.wait([call])
    assert busy(db) == []
    assert await pg.value("SELECT pg_backend_pid()") == pid


async def test_an_error_has_sqlstate_message_hint_and_position(pg):
    result = await pg.failure("db_query", sql="SELECT * FROM nope")
    assert result.data == {
        "sqlstate": "42P01",
        "message": 'relation "nope" does not exist',
        "hint": "db_list_tables lists the tables that you may use.",
        "position": 15,
    }
    assert result.error == (
        'relation "nope" does not exist (SQLSTATE 42P01, at character 15)\n'
        "Hint: db_list_tables lists the tables that you may use."
    )


async def test_a_misspelt_table_or_column_gets_the_nearest(pg, items):
    assert "Did you mean items?" in (await pg.failure("db_query", sql="TABLE itmes")).error
    assert "items.name" in (await pg.failure("db_query", sql="SELECT nam FROM items")).error


@pytest.mark.parametrize("tool", ["db_query", "db_stream", "db_execute", "db_explain"])
async def test_an_errors_position_counts_the_callers_characters(pg, tool):
    sql = "SELECT 'é', " + "%s, " * 12 + "nope"
    result = await pg.failure(tool, sql=sql, params=[1] * 12)
    assert result.data["position"] == sql.index("nope") + 1


async def test_a_stream_carries_every_row_in_order_past_the_row_cap(pg):
    chunks = await pg.data("db_stream", sql="SELECT generate_series(1, $1) AS n", params=[20_001])
    assert [row["n"] for chunk in chunks for row in chunk["rows"]] == list(range(1, 20_002))
    assert max(len(chunk["rows"]) for chunk in chunks) == 1000


async def test_a_stream_of_wide_rows_comes_in_small_chunks(pg):
    sql = "SELECT repeat('x', 400000) FROM generate_series(1, 9)"
    sizes = [len(chunk["rows"]) for chunk in await pg.data("db_stream", sql=sql)]
    assert (sum(sizes), max(sizes)) == (9, 2)


async def test_a_stream_of_no_rows_has_no_chunks(pg):
    assert await pg.data("db_stream", sql="SELECT 1 WHERE false") == []


async def test_a_stream_delivers_the_rows_it_has_while_the_server_is_still_working(pg):
    sql = "SELECT repeat('x', 2000), pg_sleep(n / 100 * 600) FROM generate_series(1, 100) n"
    arrived = asyncio.Event()
    call = asyncio.create_task(
        pg.toolkit.call("db_stream", {"sql": sql}, on_event=lambda _: arrived.set())
    )
    await arrived.wait()
    assert not call.done()
    call.cancel()
    await asyncio.wait([call])


async def test_an_error_part_way_fails_the_stream(pg):
    result = await pg.failure("db_stream", sql="SELECT 1 / (5000 - generate_series(1, 9000))")
    assert result.data["sqlstate"] == "22012"


async def test_streams_leave_a_connection_for_other_calls(db):
    async with configured(db.settings, pool_size=2) as pg:
        stream = asyncio.create_task(pg.data("db_stream", sql="SELECT pg_sleep(60)"))
        await eventually_async(lambda: sleeping(db))
        second = await pg.failure("db_stream", sql="SELECT 1")
        assert (second.error_code, second.retryable) == ("OVERLOADED", True)
        assert await pg.value("SELECT 1") == 1
        stream.cancel()
        await asyncio.wait([stream])
        assert await pg.data("db_stream", sql="SELECT 1 AS n") == [{"rows": [{"n": 1}]}]


async def test_explain_gives_the_plan_and_runs_it_only_when_asked(pg, items):
    sql = "SELECT * FROM items WHERE name = $1"
    plan = (await pg.data("db_explain", sql=sql, params=["a"]))["plan"]
    assert plan.startswith("Seq Scan on items")
    assert "\n  Filter: (name = 'a'::text)" in plan
    assert "actual" not in plan
    assert "actual" in (await pg.data("db_explain", sql=sql, params=["a"], analyze=True))["plan"]


async def test_explain_plans_a_write_but_never_runs_one(pg, items):
    assert "Delete on items" in (await pg.data("db_explain", sql="DELETE FROM items"))["plan"]
    await pg.failure("db_explain", sql="DELETE FROM items", analyze=True)
    await pg.failure("db_explain", sql="ANALYZE DELETE FROM items")
    assert len(items()) == 3
