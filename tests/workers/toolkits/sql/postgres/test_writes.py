"""db_execute and db_transaction."""

import asyncio

import pytest

from tests.support.waiting import eventually_async
from tests.workers.toolkits.sql.postgres.calling import configured, sleeping

UNCHANGED = {1: "a", 2: "b", 3: "c"}
DEFERRED = "ALTER TABLE items ADD UNIQUE (name) DEFERRABLE INITIALLY DEFERRED"


async def test_a_write_is_committed_and_counted(pg, items):
    data = await pg.data("db_execute", sql="UPDATE items SET name = %s WHERE id < 3", params=["z"])
    assert data == {"affected": 2, "command": "UPDATE", "committed": True}
    assert items() == {1: "z", 2: "z", 3: "c"}


async def test_returning_gives_rows(pg, items):
    data = await pg.data("db_execute", sql="INSERT INTO items VALUES (4, 'd') RETURNING *")
    assert (data["affected"], data["command"]) == (1, "INSERT")
    assert data["rows"] == [{"id": 4, "name": "d"}]


async def test_rows_are_counted_however_many_are_returned(pg, items):
    sql = "INSERT INTO items SELECT generate_series(100, 99 + $1) RETURNING id"
    for count in range(18):
        data = await pg.data("db_execute", sql=sql, params=[count], dry_run=True, max_affected=17)
        assert data["affected"] == data["row_count"] == count


async def test_a_cap_on_returned_rows_does_not_cut_the_write_short(db, items):
    sql = "INSERT INTO items SELECT generate_series(4, 5000) RETURNING id"
    async with configured(db.settings, max_rows=2) as pg:
        data = await pg.data("db_execute", sql=sql)
    assert (data["affected"], data["row_count"], data["truncated"]) == (4997, 2, True)
    assert len(items()) == 5000


async def test_a_dry_run_reports_and_changes_nothing(pg, items):
    data = await pg.data("db_execute", sql="DELETE FROM items RETURNING id", dry_run=True)
    assert (data["affected"], data["row_count"], data["committed"]) == (3, 3, False)
    assert items() == UNCHANGED


@pytest.mark.parametrize("dry_run", [True, False])
async def test_a_constraint_that_is_checked_at_commit_fails_the_call(pg, db, items, dry_run):
    db.run(DEFERRED)
    result = await pg.failure("db_execute", sql="UPDATE items SET name = 'x'", dry_run=dry_run)
    assert (result.data["sqlstate"], result.data["constraint"]) == ("23505", "items_name_key")
    assert not result.outcome_unknown
    assert await pg.value("SELECT count(DISTINCT name) FROM items") == 3


async def test_a_forgotten_where_is_rolled_back(pg, items):
    result = await pg.failure("db_execute", sql="DELETE FROM items", max_affected=2)
    assert result.data == {"affected": 3, "max_affected": 2}
    assert items() == UNCHANGED
    assert (await pg.data("db_execute", sql="DELETE FROM items", max_affected=3))["committed"]
    assert items() == {}


@pytest.mark.parametrize(
    "sql",
    [
        "TRUNCATE items",
        "DO $$ BEGIN DELETE FROM items; END $$",
    ],
)
async def test_max_affected_refuses_what_the_server_does_not_count(pg, items, sql):
    assert "does not count" in (await pg.failure("db_execute", sql=sql, max_affected=5)).error
    assert items() == UNCHANGED


PARTS = """DROP TABLE IF EXISTS parts;
    CREATE TABLE parts (item int REFERENCES items ON DELETE CASCADE);
    INSERT INTO parts SELECT 1 FROM generate_series(1, 500)"""
TRIGGER = """CREATE TABLE IF NOT EXISTS log (n int);
    CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO log SELECT generate_series(1, 500); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER noted AFTER DELETE ON items DEFERRABLE INITIALLY %s
    FOR EACH ROW EXECUTE FUNCTION note()"""


@pytest.mark.parametrize("setup", [PARTS, TRIGGER % "IMMEDIATE", TRIGGER % "DEFERRED"])
@pytest.mark.parametrize(
    "sql",
    ["DELETE FROM items WHERE id = 1", "WITH gone AS (DELETE FROM items WHERE id = 1) SELECT 1"],
)
async def test_guards_count_every_row_changed(pg, db, items, setup, sql):
    db.run(setup)
    assert (await pg.data("db_execute", sql=sql, dry_run=True))["affected"] == 501
    refused = await pg.failure("db_execute", sql=sql, max_affected=1)
    assert refused.data == {"affected": 501, "max_affected": 1}
    assert items() == UNCHANGED
    assert (await pg.data("db_execute", sql=sql, max_affected=501))["affected"] == 501


async def test_each_statement_is_counted_apart(pg, db, items):
    db.run(PARTS)
    statements = [
        {"sql": "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"},
        {"sql": "DELETE FROM items WHERE id = 1"},
        {"sql": "DELETE FROM items WHERE id = 2", "max_affected": 1},
    ]
    done = await pg.data("db_transaction", statements=statements, dry_run=True)
    assert [result["affected"] for result in done["results"]] == [0, 501, 1]


async def test_statements_that_need_no_transaction_run(pg, db, items):
    assert (await pg.data("db_execute", sql="VACUUM"))["command"] == "VACUUM"
    await pg.data("db_execute", sql="CREATE INDEX CONCURRENTLY by_name ON items (name)")
    assert db.run("SELECT indisvalid FROM pg_index WHERE indexrelid = 'by_name'::regclass") == [
        (True,)
    ]


async def test_what_cannot_be_undone_is_not_run_as_a_dry_run(pg, db, items):
    sql = "CREATE INDEX CONCURRENTLY by_name ON items (name)"
    assert "leave out dry_run" in (await pg.failure("db_execute", sql=sql, dry_run=True)).error
    assert db.run("SELECT to_regclass('by_name')") == [(None,)]


async def test_a_procedure_may_commit_unless_it_is_a_dry_run(pg, items):
    create = """CREATE PROCEDURE drop_one(INOUT n int) LANGUAGE plpgsql
        AS $$ BEGIN DELETE FROM items WHERE id = $1; COMMIT; END $$"""
    await pg.data("db_execute", sql=create)
    await pg.failure("db_execute", sql="CALL drop_one($1)", params=[1], dry_run=True)
    assert items() == UNCHANGED
    assert (await pg.data("db_execute", sql="CALL drop_one($1)", params=[1]))["rows"] == [{"n": 1}]
    assert items() == {2: "b", 3: "c"}


async def test_a_failure_outside_a_transaction_says_that_commits_stay(pg, items):
    sql = "DO $$ BEGIN DELETE FROM items; COMMIT; RAISE 'late'; END $$"
    assert "whatever it had committed stays" in (await pg.failure("db_execute", sql=sql)).error
    assert items() == {}


async def test_a_write_that_the_server_timed_out_is_known_to_be_undone(db, items):
    async with configured(db.settings, statement_timeout=0.1) as pg:
        result = await pg.failure("db_execute", sql="DELETE FROM items RETURNING pg_sleep(60)")
    assert (result.error_code, result.outcome_unknown) == ("TIMEOUT", False)
    assert items() == UNCHANGED


async def test_a_write_whose_connection_breaks_is_not_sent_again(pg, db):
    db.run("CREATE SEQUENCE attempts")
    call = asyncio.create_task(
        pg.failure("db_execute", sql="SELECT nextval('attempts'), pg_sleep(60)")
    )
    (pid,) = await eventually_async(lambda: sleeping(db))
    db.run("SELECT pg_terminate_backend(%s)", [pid])
    result = await call
    assert (result.outcome_unknown, result.retryable) == (True, False)
    assert db.run("SELECT last_value FROM attempts") == [(1,)]


async def test_a_transaction_commits_all_of_its_statements(pg, items):
    statements = [
        {"sql": "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"},
        {"sql": "CREATE TYPE size AS ENUM ('s', 'm')"},
        {"sql": "DELETE FROM items WHERE id = ANY($1)", "params": [[1, 2]], "max_affected": 2},
        {"sql": "SELECT $1::size[] AS sizes, count(*) FROM items", "params": [["m"]]},
    ]
    data = await pg.data("db_transaction", statements=statements)
    assert data["results"][2] == {"affected": 2, "command": "DELETE"}
    assert data["results"][3]["rows"] == [{"sizes": ["m"], "count": 1}]
    assert items() == {3: "c"}


@pytest.mark.parametrize(
    "second",
    [
        {"sql": "INSERT INTO items VALUES (2, 'again')"},
        {"sql": "DELETE FROM items", "max_affected": 1},
        {"sql": "SELECT $1"},
        {"sql": "SELECT 1; COMMIT"},
        {"sql": "/* a /* b */ */ ; commit"},
        {"sql": "END"},
        {"sql": "ROLLBACK AND CHAIN"},
        {"sql": "PREPARE TRANSACTION 'x'"},
        {"sql": "DO $$ BEGIN COMMIT; END $$"},
        {"sql": "VACUUM"},
    ],
    ids=lambda step: step["sql"],
)
async def test_one_bad_statement_undoes_the_transaction_and_is_named(pg, items, second):
    statements = [{"sql": "DELETE FROM items WHERE id = 1"}, second]
    result = await pg.failure("db_transaction", statements=statements)
    assert result.data["statement"] == 2
    assert "That was statement 2" in result.error
    assert items() == UNCHANGED


async def test_a_transaction_may_be_a_dry_run(pg, items):
    statements = [{"sql": "DELETE FROM items"}, {"sql": "DROP TABLE items"}]
    data = await pg.data("db_transaction", statements=statements, dry_run=True)
    assert [result["command"] for result in data["results"]] == ["DELETE", "DROP TABLE"]
    assert not data["committed"]
    assert items() == UNCHANGED


async def test_a_transactions_results_share_one_byte_cap(db):
    statements = [{"sql": "SELECT repeat('x', 600)"}] * 2
    async with configured(db.settings, max_bytes=1024) as pg:
        results = (await pg.data("db_transaction", statements=statements))["results"]
    assert [(one["row_count"], one["truncated"]) for one in results] == [(1, False), (0, True)]


async def test_read_only_removes_the_tools_that_write(db):
    async with configured(db.settings, read_only=True) as pg:
        assert {tool.side_effects for tool in pg.toolkit.tools} == {"read"}
        for tool in ("db_execute", "db_transaction"):
            assert (await pg.failure(tool)).error_code == "UNKNOWN_TOOL"
