"""What is particular to MySQL and MariaDB. Both servers keep New York's time."""

import asyncio
import secrets
from contextlib import closing, suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import programs
from tests.support.mysql import temporary_server
from tests.support.waiting import eventually
from tests.workers.toolkits.sql import calling
from tests.workers.toolkits.sql.postgres.servers import issue
from toolcrib_worker import ConfigError
from toolcrib_worker.toolkits.mysql import mysql
from toolcrib_worker.toolkits.mysql._settings import MysqlConfig

KINDS = ["mariadb", "mysql"]

VALUES = [
    ("BIGINT UNSIGNED", "18446744073709551615", 18446744073709551615),
    ("DECIMAL(5,2)", "1.10", "1.10"),
    ("TINYINT(1)", "2", 2),
    ("INT(5) ZEROFILL", "42", 42),
    ("DOUBLE", "1e20", 1e20),
    ("DATETIME(3)", "'2024-03-05 08:00:00.250'", "2024-03-05T08:00:00.250"),
    ("TIMESTAMP NULL", "'2024-03-10 01:59:59'", "2024-03-10T01:59:59-05:00"),
    ("TIMESTAMP NULL", "'2024-03-10 03:00:00'", "2024-03-10T03:00:00-04:00"),
    ("TIMESTAMP NULL", "'2024-11-03 02:00:00'", "2024-11-03T02:00:00-05:00"),
    ("TIMESTAMP NULL", "'0000-00-00'", "0000-00-00T00:00:00"),
    ("DATE", "'0000-00-00'", "0000-00-00"),
    ("TIME", "'-838:59:59'", "-838:59:59"),
    ("BLOB", "X'00ff'", "\\x00ff"),
    ("BIT(3)", "b'101'", "\\x05"),
    ("ENUM('a','b')", "'b'", "b"),
    ("SET('a','b')", "'b,a'", "a,b"),
    ("JSON", """'{"n":9007199254740993}'""", {"n": 9007199254740993}),
    ("LONGTEXT COLLATE utf8mb4_bin", "'[1]'", "[1]"),
    ("TEXT CHARACTER SET latin1", "'é\\0'", "é\0"),
]


async def test_values_are_exact(shop, sql):
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(VALUES))
    given = ", ".join(text for _, text, _ in VALUES)
    shop.run(f"SET sql_mode = ''; CREATE TABLE v ({columns}); INSERT INTO v VALUES ({given})")
    [row] = await sql.rows("SELECT * FROM v")
    assert list(row.values()) == [value for *_, value in VALUES]


async def test_a_time_that_the_clocks_show_twice_gets_no_offset_and_a_warning(shop, sql):
    shop.run("CREATE TABLE v (at TIMESTAMP); INSERT INTO v VALUES ('2024-11-03 01:30:00')")
    result = await sql.toolkit.call("db_query", {"sql": "SELECT at FROM v"})
    assert result.data["rows"] == [{"at": "2024-11-03T01:30:00"}]
    assert "UNIX_TIMESTAMP" in result.warnings[0]
    async with shop.configured(timezone="UTC") as utc:
        assert (await utc.value("SELECT at FROM v")).endswith(":30:00+00:00")
    assert (await shop.refusal(timezone="Nowhere/Land")).problems[0].field == "timezone"


async def test_what_gets_through_a_read_only_transaction_is_refused(shop, sql):
    with programs.server_folder() as folder:
        shop.run(
            "CREATE FUNCTION leak() RETURNS int DETERMINISTIC"
            f" BEGIN SELECT 1 INTO OUTFILE '{folder}/f'; RETURN 1; END;"
            "CREATE FUNCTION outer_one() RETURNS int DETERMINISTIC RETURN leak();"
            "CREATE FUNCTION two() RETURNS int DETERMINISTIC RETURN 2"
        )
        for text in [
            "SET STATEMENT tx_read_only=0 FOR DROP TABLE orders",
            "/*! SET STATEMENT tx_read_only=0 FOR DROP TABLE orders */",
            f"SELECT 1 /*M! INTO OUTFILE '{folder}/f' */",
            f"SELECT 1 INTO OUTFILE '{folder}/f'",
            f"SELECT 1.INTO/**/dumpfile'{folder}/f'",
            f"SELECT 1--1 INTO OUTFILE '{folder}/f'",
            f"SELECT '\\'' INTO OUTFILE '{folder}/f' -- '",
            f"SELECT `LOAD_FILE` ('{folder}/f')",
            "SELECT outer_one()",
            "LOAD DATA LOCAL INFILE 'f' INTO TABLE orders",
            "USE mysql",
        ]:
            assert (await sql.failure("db_query", sql=text)).error_code == "DENIED", text
        assert not list(folder.iterdir())
    assert len(shop.orders()) == 3
    assert await sql.value("SELECT two() AS `outfile`") == 2
    for text in ("SHOW TABLES", "DESCRIBE orders", "(SELECT ';')", "EXPLAIN SELECT 1"):
        assert await sql.rows(text)


async def test_the_client_never_sends_a_file(shop, sql, tmp_path):
    (tmp_path / "rows").write_text("7\teve\n")
    load = f"LOAD DATA LOCAL INFILE '{tmp_path}/rows' INTO TABLE customers"
    assert "never sends a file" in (await sql.failure("db_execute", sql=load)).error
    assert shop.run("SELECT count(*) FROM customers") == [(2,)]


@pytest.mark.parametrize("guard", [{"dry_run": True}, {"max_affected": 5}])
async def test_what_cannot_be_undone_is_refused_before_it_runs(shop, sql, guard):
    shop.run(
        "CREATE TABLE notes (n int) ENGINE MyISAM; CREATE VIEW jotter AS SELECT n FROM notes;"
        "CREATE TRIGGER t AFTER DELETE ON orders FOR EACH ROW INSERT INTO notes VALUES (1)"
    )
    for text in [
        "TRUNCATE orders",
        "/*! TRUNCATE orders */",
        "INSERT INTO notes VALUES (1)",
        "INSERT INTO jotter VALUES (1)",
        "DELETE FROM orders",
    ]:
        assert "nothing was run" in (await sql.failure("db_execute", sql=text, **guard)).error, text
    steps = [{"sql": "UPDATE customers SET name = ''"}, {"sql": "CREATE TABLE more (n int)"}]
    await sql.failure("db_transaction", statements=steps)
    assert shop.run("SELECT (SELECT count(*) FROM notes), min(name) FROM customers") == [(0, "ana")]
    assert (await sql.data("db_execute", sql="INSERT INTO notes VALUES (1)"))["affected"] == 1


async def test_a_limit_counts_cascades_to_rows_that_others_commit_meanwhile(shop, sql):
    waiting = "SELECT 1 FROM information_schema.processlist WHERE info LIKE '%customers%'"
    shop.run("INSERT INTO customers VALUES (3, 'cy')")
    with closing(shop.database.connect()) as other:
        other.begin()
        other.query("UPDATE customers SET name = 'di' WHERE id = 3")
        other.query("INSERT INTO orders VALUES (4, 3, 0), (5, 3, 0)")
        text = "DELETE FROM customers WHERE id = 3"
        call = asyncio.create_task(sql.failure("db_execute", sql=text, max_affected=1))
        await asyncio.to_thread(
            eventually, lambda: shop.run(f"{waiting} AND id <> CONNECTION_ID()")
        )
        other.commit()
        assert (await call).data["affected"] == 3


async def test_a_guarded_change_of_a_cascading_key_alone_is_refused(shop, sql):
    shop.run("CREATE TABLE c (n int, FOREIGN KEY (n) REFERENCES orders (id) ON UPDATE CASCADE)")
    for change in ("id := 9", "cents = (SELECT 1 FROM customers WHERE id = 1), orders.`id` = 9"):
        text = f"UPDATE orders SET {change} WHERE id = 1"
        assert "cascades" in (await sql.failure("db_execute", sql=text, dry_run=True)).error
    for text in (
        "UPDATE orders o JOIN customers c ON o.id = c.id SET o.cents = 1 WHERE c.id = 1",
        "INSERT INTO orders VALUES (1, 1, 0) ON DUPLICATE KEY UPDATE cents = 7",
    ):
        assert (await sql.data("db_execute", sql=text, max_affected=1))["affected"] == 1


async def test_a_declared_tool_fails_if_the_server_warns_that_it_misread_a_value(shop):
    text = "SELECT id FROM orders WHERE customer_id + 0 = :me"
    tools = {"mine": {"description": "x", "sql": text, "params": {"me": {"type": "string"}}}}
    async with shop.configured(tools=tools) as sql:
        assert (await sql.data("mine", me="1"))["row_count"] == 2
        assert "not of the type" in (await sql.failure("mine", me="1abc")).error


async def test_an_insert_is_counted_in_any_of_the_servers_languages(shop):
    shop.run("SET GLOBAL lc_messages = 'de_DE'")
    try:
        async with shop.configured() as sql:
            text = "INSERT INTO customers VALUES (3, 'cy'), (4, 'di')"
            assert (await sql.failure("db_execute", sql=text, max_affected=1)).data["affected"] == 2
    finally:
        shop.run("SET GLOBAL lc_messages = 'en_US'")


async def test_variables_locks_and_the_current_database_end_with_the_call(shop):
    async with shop.configured(pool_size=1) as sql:
        await sql.data("db_execute", sql="SET @a = 1")
        await sql.data("db_execute", sql="USE mysql")
        await sql.rows("SELECT @b := 1, GET_LOCK('mine', 0)")
        [row] = await sql.rows("SELECT @a, @b, DATABASE(), IS_FREE_LOCK('mine')")
    assert list(row.values()) == [None, None, shop.database.database, 1]


async def test_a_parameter_stays_a_value_under_any_sql_mode(shop):
    [(usual,)] = shop.run("SELECT @@global.sql_mode")
    shop.run("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'")
    try:
        async with shop.configured() as sql:
            found = await sql.rows("""SELECT '\\' AS "a?", ? AS b""", "\\' OR 1 -- ")
            assert found == [{"a?": "\\", "b": "\\' OR 1 -- "}]
            hidden = "SELECT '\\' INTO OUTFILE 'f' -- '"
            assert (await sql.failure("db_query", sql=hidden)).error_code == "DENIED"
    finally:
        shop.run(f"SET GLOBAL sql_mode = '{usual}'")


def sleepers(shop):
    return shop.run("SELECT id FROM information_schema.processlist WHERE info = 'SELECT SLEEP(60)'")


async def test_a_timeout_or_a_caller_who_leaves_ends_the_statement_on_the_server(shop, sql):
    late = await sql.failure("db_query", sql="SELECT SLEEP(60)", timeout=0.5)
    assert late.error_code == "TIMEOUT"
    await asyncio.to_thread(eventually, lambda: not sleepers(shop))
    call = asyncio.create_task(sql.rows("SELECT SLEEP(60)"))
    await asyncio.to_thread(eventually, lambda: sleepers(shop))
    call.cancel()
    with suppress(asyncio.CancelledError):
        await call
    await asyncio.to_thread(eventually, lambda: not sleepers(shop))


async def test_a_connection_that_died_in_the_pool_is_replaced(shop, sql):
    shop.run(f"KILL {await sql.value('SELECT CONNECTION_ID()')}")
    assert await sql.value("SELECT 1") == 1


async def test_the_servers_warning_comes_with_the_result(sql):
    result = await sql.toolkit.call("db_execute", {"sql": "INSERT IGNORE orders VALUES (1, 1, 1)"})
    assert result.data["affected"] == 0 and "Duplicate entry" in result.warnings[0]


async def test_a_user_with_few_rights_reads_and_writes_under_a_limit(shop):
    name, database = f"u{secrets.token_hex(6)}", shop.database.database
    shop.run(
        f"CREATE USER {name} IDENTIFIED BY 'pässword';"
        f"GRANT SELECT, UPDATE, DELETE ON {database}.* TO {name}"
    )
    async with shop.configured(username=name, password="pässword", trusted=False) as sql:
        assert "customers" in await sql.data("db_schema")
        gone = await sql.failure("db_execute", sql="DELETE FROM customers", max_affected=2)
        assert gone.data["affected"] == 5
    assert (await shop.refusal(username=name)).problems[0].field == "password"


async def test_a_procedure_may_give_several_results(shop, sql):
    shop.run("CREATE PROCEDURE p() BEGIN SELECT 1 AS a; SELECT 2; DELETE FROM orders; END")
    assert (await sql.data("db_execute", sql="CALL p()"))["rows"] == [{"a": 1}]
    assert not shop.orders()


async def test_enum_values_and_comments_are_in_the_schema(shop, sql):
    shop.run("CREATE TABLE tickets (state ENUM('new','it''s') COMMENT 'Now') COMMENT 'Asks'")
    line = "tickets(state enum('new','it''s')? /* Now */) /* Asks */"
    assert line in await sql.data("db_schema")


async def test_a_preview_does_not_wait_long_for_a_lock(shop, gateway, new_key):
    tool = {"description": "x", "side_effects": "write", "sql": "UPDATE orders SET cents = 0"}
    with (
        closing(shop.database.connect()) as other,
        gateway.client(new_key(), on_approval=None) as c,
    ):
        c.toolkits.configure("mysql", shop.database.settings | {"tools": {"clear": tool}})
        other.begin()
        other.query("UPDATE orders SET cents = 1")
        assert "Lock wait" in c.approvals.get(c.tools.call("clear").approval_id).preview_error


@pytest.mark.slow
async def test_tls_is_verified():
    authority = issue("Test authority")
    own = issue("localhost", authority)
    with temporary_server("mariadb", files={"ssl-cert": own.pem, "ssl-key": own.key_pem}) as server:
        settings = server.settings | {"ssl_mode": "verify-full", "host": "localhost"}
        async with calling.configured(mysql, settings, ssl_root_cert=authority.pem) as sql:
            assert (await sql.rows("SHOW STATUS LIKE 'Ssl_version'"))[0]["Value"]
            assert await sql.value("SELECT JSON_ARRAY(1)") == [1]
        for change, field in [
            ({}, "ssl_root_cert"),
            ({"host": "127.0.0.1", "ssl_root_cert": authority.pem}, "host"),
        ]:
            assert (await calling.refusal(mysql, settings, **change)).problems[0].field == field


async def test_a_server_without_tls_is_refused_where_tls_is_asked_for(mariadb_server):
    refusal = await calling.refusal(mysql, mariadb_server.settings, ssl_mode="require")
    assert refusal.problems[0].field == "ssl_mode"


@pytest.mark.parametrize(
    ("url", "more"),
    [
        ("mysql://ana:p@ss/w?rd@db:3307/shop", {"port": 3307}),
        ("mysql+pymysql://ana:p%40ss%2Fw%3Frd@db/shop?charset=utf8mb4", {}),
        ("'mysql2://ana:p@ss/w?rd@db/shop?ssl-mode=REQUIRED&ssl=true'", {"ssl_mode": "require"}),
        ('mysql://ana:p@ss/w?rd@db/shop?ssl={"rejectUnauthorized":true}', {}),
        ("jdbc:mariadb://db/shop?user=ana&password=p@ss/w?rd", {}),
        ("ana:p@ss/w?rd@tcp(db:3306)/shop?parseTime=true", {}),
    ],
)
def test_the_urls_that_orms_and_hosts_hand_out_are_read(url, more):
    config = MysqlConfig(url=url)
    expected = {"host": "db", "port": 3306, "database": "shop", "ssl_mode": "verify-full"} | more
    assert {name: getattr(config, name) for name in expected} == expected
    assert (config.username, config.password.get_secret_value()) == ("ana", "p@ss/w?rd")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), st.text())
def test_any_escaped_password_survives_and_any_text_is_read_or_refused(password, text):
    assert MysqlConfig.from_url(f"mysql://u:{quote(password)}@h/d", {})["password"] == password
    with suppress(ConfigError):
        MysqlConfig.from_url(f"mysql://{text}", {})
