"""Through PgBouncer in transaction mode, where clients take turns on the server's sessions."""

import asyncio

import pytest

from tests.support.waiting import eventually_async
from tests.workers.toolkits.sql.postgres.calling import configured, refusal
from tests.workers.toolkits.sql.postgres.servers import pgbouncer


@pytest.fixture(scope="module")
def direct(cluster):
    with cluster.server.new_database() as database:
        database.run(f"ALTER DATABASE {database.database} SET DateStyle = German")
        database.run(f"ALTER DATABASE {database.database} SET IntervalStyle = iso_8601")
        database.run("CREATE TABLE notes (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
        yield database


@pytest.fixture(scope="module")
def db(direct):
    # With one session on the server, whatever one client leaves there the next one finds.
    setup = "SET search_path = public, mine; SET app.region = west; PREPARE theirs AS SELECT 1"
    with pgbouncer(direct, setup, default_pool_size=1) as pooled:
        yield pooled


async def test_one_query_works_twenty_times_in_turn_and_at_once(pg):
    sql = "SELECT $1::int + cardinality($2::int[])"
    assert [await pg.value(sql, n, []) for n in range(20)] == list(range(20))
    assert await asyncio.gather(*(pg.value(sql, n, []) for n in range(20))) == list(range(20))


@pytest.mark.parametrize("tool", ["db_query", "db_execute"])
async def test_values_follow_the_same_rules(db, tool):
    sql = "SELECT timestamptz '2024-03-05 08:00+02' AS at, interval '1 month' AS span"
    async with configured(db.settings, timezone="Europe/Paris") as pg:
        for _ in range(2):
            rows = (await pg.data(tool, sql=sql))["rows"]
            assert rows == [{"at": "2024-03-05T07:00:00+01:00", "span": "1 mon"}]


async def test_every_tool_works(pg):
    isolated = {"sql": "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"}
    await pg.data("db_transaction", statements=[isolated, {"sql": "INSERT INTO notes VALUES (1)"}])
    await pg.data("db_execute", sql="VACUUM notes")
    await pg.data("db_execute", sql="CREATE INDEX CONCURRENTLY ON notes (id)")
    assert await pg.data("db_stream", sql="TABLE notes") == [{"rows": [{"id": 1}]}]
    assert (await pg.data("db_list_tables"))["tables"] == ["notes"]
    assert len((await pg.data("db_describe_table", table_name="notes"))["indexes"]) == 2
    assert (await pg.data("db_query", sql="SELECT generate_series(1, 1e12)"))["truncated"]


@pytest.mark.parametrize("allowed", [[], ["pg_advisory_lock"]])
async def test_the_poolers_other_clients_find_the_session_as_it_was(db, allowed):
    state = """SELECT current_setting('search_path'), current_setting('IntervalStyle'),
        current_setting('statement_timeout'), current_setting('transaction_read_only'),
        current_setting('app.region'), nullif(current_setting('app.tenant', true), ''), user,
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'), to_regclass('scratch'),
        (SELECT count(*) FROM pg_prepared_statements WHERE name = 'theirs')"""
    before = db.run(state)
    assert before[0][0] == "public, mine"
    calls = [
        ("db_query", "SELECT 1"),
        ("db_query", "SELECT 1 / 0"),
        ("db_execute", "SET app.region = east"),
        ("db_execute", "SELECT set_config('app.tenant', '7', false)"),
        ("db_execute", "RESET search_path"),
        ("db_execute", "SET statement_timeout = 12345"),
        ("db_execute", "SET ROLE pg_monitor"),
        ("db_execute", "CREATE TEMP TABLE scratch ()"),
        ("db_query", "SELECT pg_advisory_lock(1)"),
        ("db_query", "SELECT pg_advisory_lock(1), 1 / (random() * 0)::int"),
        ("db_execute", "SET search_path = other"),
        ("db_execute", "VACUUM notes"),
        ("db_execute", "DO $$ BEGIN SET search_path = other; COMMIT; RAISE 'late'; END $$"),
        ("db_execute", "INSERT INTO notes VALUES (7), (7) RETURNING pg_advisory_lock(1)"),
    ]
    async with configured(db.settings, allow_functions=allowed) as pg:
        for tool, sql in calls:
            await pg.toolkit.call(tool, {"sql": sql})
            assert db.run(state) == before, sql


async def test_cancelling_reaches_the_server(pg, direct):
    asleep = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    call = asyncio.create_task(pg.value("SELECT pg_sleep(60)"))
    await eventually_async(lambda: direct.run(asleep))
    call.cancel()
    await asyncio.wait([call])
    assert direct.run(asleep) == []
    assert await pg.value("SELECT 1") == 1


async def test_a_wrong_password_is_named(db):
    assert (await refusal(db.settings, password="wrong")).problems[0].field == "password"
