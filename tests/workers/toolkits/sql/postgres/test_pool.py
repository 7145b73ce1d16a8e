"""Connections are reused, replaced and closed, and carry nothing from one call to the next."""

import asyncio

import pytest

from tests.support.waiting import eventually_async
from tests.workers.toolkits.sql.postgres.calling import busy, configured, sessions, sleeping

STATE = """
SELECT pg_backend_pid() AS pid, current_user,
       (SELECT json_object_agg(name, setting) FROM pg_settings WHERE name !~ 'timeout') AS settings,
       (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
           AS locks,
       (SELECT count(*) FROM pg_prepared_statements WHERE from_sql) AS prepared,
       (SELECT count(*) FROM pg_cursors WHERE name <> '') AS cursors,
       (SELECT count(*) FROM pg_listening_channels()) AS channels,
       to_regclass('scratch') AS scratch
"""
TRACES = [
    "SET search_path = other",
    "SET TimeZone = 'Asia/Tokyo'",
    "SET client_encoding = 'LATIN1'",
    "SET ROLE pg_monitor",
    "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE",
    "SELECT set_config('DateStyle', 'German', false)",
    "SELECT pg_advisory_lock(1)",
    "SELECT pg_advisory_lock(1), 1 / (random() * 0)::int",
    "SELECT pg_advisory_lock(1), generate_series(1, 3000)",
    "PREPARE left_behind AS SELECT 1",
    "DECLARE left_behind CURSOR WITH HOLD FOR SELECT 1",
    "LISTEN news",
    "CREATE TEMP TABLE scratch ()",
    "DISCARD ALL",
    "RESET ALL",
    "DO $$ BEGIN SET search_path = other; COMMIT; RAISE 'late'; END $$",
]


@pytest.mark.parametrize("tool", ["db_query", "db_stream", "db_execute"])
async def test_the_next_call_finds_the_session_as_it_was(db, tool):
    async with configured(db.settings, pool_size=1) as pg:
        await pg.data("db_execute", sql="DO $$ BEGIN END $$")  # Loads plpgsql, which has settings.
        before = await pg.rows(STATE)
        for sql in TRACES:
            await pg.toolkit.call(tool, {"sql": sql})
            assert await pg.rows(STATE) == before, sql


async def test_calls_beyond_the_pools_size_wait_their_turn(db):
    sql = "SELECT $1::int AS n, pg_backend_pid() AS pid"
    async with configured(db.settings, pool_size=3) as pg:
        results = await asyncio.gather(*(pg.rows(sql, n) for n in range(50)))
    assert [row["n"] for (row,) in results] == list(range(50))
    assert len({row["pid"] for (row,) in results}) == 3


async def test_a_slow_call_does_not_hold_up_a_quick_one(pg, db):
    slow = asyncio.create_task(pg.value("SELECT pg_sleep(60)"))
    await eventually_async(lambda: sleeping(db))
    assert await pg.value("SELECT 1") == 1
    assert not slow.done()
    slow.cancel()
    await asyncio.wait([slow])


async def test_the_pool_shrinks_to_nothing_and_grows_again(db):
    async with configured(db.settings, idle_timeout=0.05) as pg:
        await asyncio.gather(*(pg.value("SELECT 1") for _ in range(3)))
        await eventually_async(lambda: not sessions(db))
        assert await pg.value("SELECT 1") == 1


async def test_tearing_down_closes_the_connections(db):
    async with configured(db.settings):
        assert sessions(db)
    await eventually_async(lambda: not sessions(db))


async def test_the_first_call_after_a_restart_works(cluster):
    async with configured(cluster.server.settings) as pg:
        for tool in ("db_query", "db_stream", "db_execute"):
            await asyncio.gather(*(pg.value("SELECT 1") for _ in range(3)))
            cluster.stop()
            cluster.start()
            await pg.data(tool, sql="SELECT 1")


async def test_a_call_while_the_server_is_down_may_be_tried_again(cluster):
    async with configured(cluster.server.settings, pool_size=1) as pg:
        cluster.stop()
        try:
            results = [await pg.failure("db_execute", sql="SELECT 1") for _ in range(2)]
        finally:
            cluster.start()
        assert await pg.value("SELECT 1") == 1
    for result in results:
        assert (result.retryable, result.outcome_unknown) == (True, False)
        assert "that the server is running" in result.error


async def test_what_was_learnt_of_types_is_not_carried_over_to_a_new_connection(pg, db):
    db.run("CREATE DOMAIN old_name AS int; CREATE VIEW typed AS SELECT 1::old_name AS v")
    sql = "SELECT array[v] FROM typed"
    assert (await pg.data("db_query", sql=sql))["columns"][0]["type"] == "old_name[]"
    db.run("ALTER DOMAIN old_name RENAME TO new_name")
    for pid in sessions(db):
        db.run("SELECT pg_terminate_backend(%s)", [pid])
    await eventually_async(lambda: not sessions(db))
    assert (await pg.data("db_query", sql=sql))["columns"][0]["type"] == "new_name[]"


async def test_a_call_that_is_cancelled_over_and_over_still_ends_its_query(db):
    async with configured(db.settings) as pg:
        others = asyncio.all_tasks()
        call = asyncio.create_task(pg.value("SELECT pg_sleep(600)"))
        await eventually_async(lambda: sleeping(db))
        its_tasks = asyncio.all_tasks() - others
        while not call.done():
            for task in its_tasks:
                task.cancel()
            await asyncio.sleep(0)
    assert busy(db) == []


async def test_a_cancellation_at_any_step_spoils_no_later_call(db, items):
    calls = [
        ("db_query", {"sql": "SELECT $1::int[], generate_series(1, 2000)", "params": [[1]]}),
        ("db_stream", {"sql": "SELECT generate_series(1, 2000)"}),
        ("db_execute", {"sql": "DELETE FROM items", "dry_run": True}),
    ]
    async with configured(db.settings, pool_size=1) as pg:
        for steps in range(0, 60, 3):
            for tool, arguments in calls:
                call = asyncio.create_task(pg.toolkit.call(tool, arguments))
                for _ in range(steps):
                    await asyncio.sleep(0)
                call.cancel()
                await asyncio.wait([call])
                assert await pg.value("SELECT count(*) + $1 FROM items", steps) == 3 + steps
