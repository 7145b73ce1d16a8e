"""What is particular to SQLite, and to a database that is a file."""

import sqlite3
from contextlib import closing

import pytest

from toolcrib_worker.testing import LocalGateway

KINDS = ["sqlite"]


async def test_values_are_as_stored(shop, sql):
    shop.run(
        "CREATE TABLE v (n INTEGER); INSERT INTO v VALUES ('text'), (9223372036854775807), (0.1),"
        " (9e999), (X'00ff'), ('a' || char(0) || 'b'), (CAST(X'636166e9' AS TEXT)), (NULL);"
    )
    result = await sql.toolkit.call("db_query", {"sql": "SELECT n, 1 AS one FROM v"})
    expected = ["text", 2**63 - 1, 0.1, "Infinity", "\\x00ff", "a\0b", "caf\\xe9", None]
    assert [row["n"] for row in result.data["rows"]] == expected
    assert [column["type"] for column in result.data["columns"]] == ["any", "integer"]
    assert [warning.split()[1] for warning in result.warnings] == ['"n"']
    assert "64 bits" in (await sql.failure("db_query", sql="SELECT ?", params=[2**63])).error


@pytest.mark.parametrize("tool", ["db_query", "db_execute"])
async def test_no_statement_reaches_another_file(sql, tmp_path, tool):
    other = tmp_path / "other"
    for text in (
        f"VACUUM INTO '{other}'",
        f"ATTACH '{other}' AS o",
        f"ATTACH '{other}' || '' AS o",
    ):
        assert (await sql.failure(tool, sql=text)).error_code == "DENIED"
    assert not other.exists()


async def test_a_read_may_report_by_a_pragma_and_set_none(shop, sql):
    assert len(await sql.rows("PRAGMA table_info(orders)")) == 3
    for text in ("PRAGMA query_only = 0", "EXPLAIN PRAGMA query_only(0)", "PRAGMA optimize"):
        assert (await sql.failure("db_query", sql=text)).error_code == "DENIED"
    for text in ("PRAGMA user_version = 7", "VACUUM"):
        await sql.data("db_execute", sql=text)
    assert await sql.value("PRAGMA user_version") == 7


async def test_full_text_search_and_returning_work(shop, sql):
    shop.run("CREATE VIRTUAL TABLE docs USING fts5 (body); INSERT INTO docs VALUES ('a walrus');")
    assert await sql.value("SELECT body FROM docs WHERE docs MATCH ?", "walrus") == "a walrus"
    gone = await sql.data("db_execute", sql="DELETE FROM orders WHERE id < 3 RETURNING id")
    assert (gone["affected"], gone["rows"]) == (2, [{"id": 1}, {"id": 2}])


@pytest.mark.parametrize(
    ("conflict", "text", "count"),
    [
        ("", "INSERT OR REPLACE INTO u VALUES (1, 'b')", 3),
        ("", "UPDATE OR REPLACE u SET mail = 'b' WHERE id = 1", 2),
        ("ON CONFLICT REPLACE", "INSERT INTO u VALUES (3, 'b')", 2),
        ("", "UPDATE u SET mail = replace(mail, 'a', 'c') WHERE id = 1", 1),
    ],
)
async def test_a_guard_counts_the_rows_that_replace_deletes(shop, sql, conflict, text, count):
    table = f"CREATE TABLE u (id INTEGER PRIMARY KEY, mail UNIQUE {conflict})"
    shop.run(f"{table}; INSERT INTO u VALUES (1, 'a'), (2, 'b');")
    assert (await sql.data("db_execute", sql=text, dry_run=True))["affected"] == count


async def test_a_wrong_path_is_an_error_and_makes_no_file(shop, tmp_path):
    assert "No such file" in str(await shop.refusal(path=str(tmp_path / "none.db")))
    assert not (tmp_path / "none.db").exists()
    (tmp_path / "notes.txt").write_text("words\n" * 100)
    assert "not a database" in str(await shop.refusal(path=str(tmp_path / "notes.txt")))
    assert "admin" in str(await shop.refusal(trusted=False))


async def test_the_wait_for_a_locked_file_is_bounded(shop, sql):
    with closing(shop.database.connect()) as other:
        other.execute("BEGIN EXCLUSIVE")
        locked = await sql.failure("db_execute", sql="DELETE FROM orders", timeout=0.5)
    assert locked.retryable and not locked.outcome_unknown
    assert await sql.value("SELECT count(*) FROM orders") == 3


async def test_a_file_that_was_replaced_is_opened_again(shop, sql, tmp_path):
    with closing(sqlite3.connect(tmp_path / "new.db")) as new:
        new.execute("CREATE TABLE orders (id)")
    (tmp_path / "new.db").replace(shop.database.path)
    assert await sql.value("SELECT count(*) FROM orders") == 0


def test_a_database_beside_the_settings_file_works_in_the_sandbox(tmp_path):
    entries = []
    for mode in ("delete", "wal"):
        for access in ("ro", "rw"):
            with closing(sqlite3.connect(tmp_path / f"{mode}_{access}.db")) as database:
                database.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t (n)")
            config = f"{{path: {mode}_{access}.db, read_only: {access == 'ro'}}}"
            entries.append(f"{{toolkit: sqlite, name: {mode}_{access}, config: {config}}}")
    (file := tmp_path / "toolcrib.yaml").write_text(f"toolkits: [{', '.join(entries)}]")
    with LocalGateway(arguments=[f"--config={file}"]) as gateway, gateway.client() as crib:
        for mode in ("delete", "wal"):
            for _ in range(2):
                insert = {"sql": "INSERT INTO t VALUES (1)"}
                crib.tools.call(f"{mode}_rw.db_execute", insert).raise_for_error()
            for access, rows in (("ro", 0), ("rw", 2)):
                found = crib.tools.call(f"{mode}_{access}.db_query", {"sql": "SELECT * FROM t"})
                assert found.raise_for_error().data["row_count"] == rows
    assert not (tmp_path / "delete_ro.db-journal").exists()
