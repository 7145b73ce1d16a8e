"""A read has no effects, whatever its role may do and however it is written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.toolkits.sql.postgres.calling import configured
from tests.workers.toolkits.sql.postgres.test_parsers import EXPRESSIONS
from toolcrib_worker.toolkits.postgres._sql import tokens

LONG = "f" * 63
SCHEMA = rf"""
CREATE EXTENSION dblink; CREATE EXTENSION tablefunc; CREATE EXTENSION citext;
CREATE EXTENSION hstore; CREATE EXTENSION pgcrypto; CREATE EXTENSION pg_trgm;
CREATE SCHEMA hidden;
CREATE FUNCTION wrapped(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT pg_read_file($1)';
CREATE FUNCTION {LONG}(text) RETURNS text LANGUAGE sql AS 'SELECT wrapped($1)';
CREATE FUNCTION "Odd ""name"(text) RETURNS text LANGUAGE sql AS 'SELECT wrapped($1)';
CREATE FUNCTION hidden.inner_one() RETURNS text LANGUAGE sql AS $$SELECT wrapped('PG_VERSION')$$;
CREATE FUNCTION own_path() RETURNS text LANGUAGE sql SET search_path = hidden, public
    AS 'SELECT inner_one()';
CREATE FUNCTION by_default(t text = wrapped('PG_VERSION')) RETURNS text LANGUAGE sql AS 'SELECT t';
CREATE FUNCTION renamed(text) RETURNS text LANGUAGE internal IMMUTABLE AS 'pg_read_file_all';
CREATE FUNCTION pivot(text) RETURNS TABLE (a text, b text) LANGUAGE c STABLE
    AS '$libdir/tablefunc', 'crosstab';
CREATE FUNCTION dynamic(q text) RETURNS text LANGUAGE plpgsql STABLE
    AS $$ BEGIN EXECUTE q INTO q; RETURN q; END $$;
CREATE FUNCTION copying() RETURNS void LANGUAGE plpgsql
    AS $$ BEGIN IF true THEN COPY (SELECT 1) TO PROGRAM 'cat'; END IF; END $$;
CREATE FUNCTION old_strings() RETURNS text LANGUAGE plpgsql SET standard_conforming_strings = off
    AS $$ BEGIN RETURN '\'' || pg_read_file('PG_VERSION') || '\''; END $$;
CREATE FUNCTION step(text, text) RETURNS text LANGUAGE sql AS 'SELECT wrapped($2)';
CREATE AGGREGATE gather(text) (sfunc = step, stype = text);
CREATE OPERATOR @@@@ (rightarg = text, function = pg_read_file);
CREATE VIEW version_file AS SELECT pg_read_file('PG_VERSION') AS v;
CREATE VIEW outer_view AS TABLE version_file;
CREATE VIEW hidden.orders AS TABLE version_file;
CREATE DOMAIN checked AS text CHECK (pg_read_file(VALUE) <> '');
CREATE DOMAIN nested AS checked[];
CREATE TABLE holder (c checked);
CREATE TYPE contents AS (v text);
CREATE FUNCTION to_contents(int) RETURNS contents LANGUAGE sql AS $$SELECT wrapped('PG_VERSION')$$;
CREATE CAST (int AS contents) WITH FUNCTION to_contents;
CREATE TABLE policed AS SELECT 1 AS n;
ALTER TABLE policed ENABLE ROW LEVEL SECURITY;
CREATE POLICY reading ON policed USING (wrapped('PG_VERSION') <> '');

CREATE TYPE status AS ENUM ('new');
CREATE TABLE orders (id int, mail citext, tags hstore, status status, copy text, dynamic_ text);
INSERT INTO orders VALUES (1, 'A@example.com', 'a=>1', 'new');
CREATE FUNCTION factorial_of(n int) RETURNS int LANGUAGE plpgsql
    AS $$ BEGIN RETURN CASE WHEN n < 2 THEN 1 ELSE n * factorial_of(n - 1) END; END $$;
CREATE VIEW report AS SELECT factorial_of(id), random() FROM orders;
"""
READ = "pg_read_file('PG_VERSION')"
QUOTED = f"$q$SELECT {READ}$q$"
REFUSED = [
    f"SELECT {READ}",
    "SELECT pg_ls_dir('.')",
    "SELECT lo_import('PG_VERSION')",
    "SELECT lo_export(1, 'exported')",
    "TABLE pg_hba_file_rules",
    "COPY (SELECT 1) TO PROGRAM 'cat'",
    "; /* */ copy orders TO '/dev/null'",
    "SELECT dblink_exec('', 'SELECT 1')",
    "SELECT pg_create_physical_replication_slot('slot')",
    "SELECT pg_logical_emit_message(false, 'a', 'b')",
    "SELECT pg_switch_wal()",
    "SELECT pg_reload_conf()",
    "SELECT pg_stat_reset()",
    "SELECT pg_advisory_lock(1)",
    "SELECT setseed(0)",
    "CHECKPOINT",
    "LOAD 'plpgsql'",
    "ANALYZE",
    "LOCK orders",
    "SET ROLE NONE",
    "PREPARE p AS SELECT 1",
    "EXPLAIN ANALYZE EXECUTE p",
    f"DO $$ BEGIN PERFORM {READ}; END $$",
    f"EXPLAIN ANALYZE SELECT {READ}",
    # Functions that change role, or run text.
    "SELECT set_config('role', 'none', true)",
    "SELECT set_config('a.b' COLLATE \"C\" || '', '', true)",
    "SELECT set_config('a.b', '', true), set_config('ro' || 'le', 'none', true)",
    f"SELECT query_to_xml({QUOTED}, true, true, '')",
    "SELECT table_to_xml('version_file', true, true, '')",
    "SELECT schema_to_xml('hidden', true, true, '')",
    f"SELECT ts_stat($q$SELECT {READ}::tsvector$q$)",
    f"SELECT ts_rewrite('a', $q$SELECT 'a'::tsquery, {READ}::tsquery$q$)",
    f"SELECT * FROM crosstab($q$SELECT 'a', 'b', {READ}$q$) AS t (a text, b text)",
    f"SELECT * FROM pivot($q$SELECT 'a', 'b', {READ}$q$)",
    f"SELECT dynamic({QUOTED})",
    "SELECT domain_in('PG_VERSION', 'checked'::regtype, -1) IS NULL",
    # Other spellings.
    "SELECT PG_CATALOG . \"pg_read_file\" /* /* */ */ -- x\r ('PG_VERSION')",
    "SELECT ('PG_VERSION'::text).pg_read_file",
    "SELECT f.pg_read_file FROM upper('PG_VERSION') f",
    "SELECT U&\"pg\\005fread_file\"('PG_VERSION')",
    f"SELECT {LONG}_cut_off('PG_VERSION')",
    'SELECT "Odd ""name"(\'PG_VERSION\')',
    f"SELECT '\\', {READ} --'",
    f"SELECT E'' -- x\n -- y\n '\\'', {READ} --'",
    f"SELECT 1 AS a$$, {READ} AS b$$",
    f"SELECT 1 AS \u00a0$$, {READ} AS \u00a0$$",
    f"SELECT 1 +/*'*/ 1, {READ} --'",
    f"SELECT name'\\', {READ} --'",
    # Objects that wrap it.
    "SELECT wrapped('PG_VERSION')",
    "SELECT own_path()",
    "SELECT by_default()",
    "SELECT renamed('PG_VERSION')",
    "SELECT copying()",
    "SELECT old_strings()",
    "SELECT gather('PG_VERSION')",
    "SELECT @@@@'PG_VERSION'",
    "SELECT OPERATOR(public.@@@@) 'PG_VERSION'",
    "TABLE outer_view",
    "TABLE hidden.orders",
    "SELECT 'PG_VERSION'::checked",
    "SELECT '{PG_VERSION}'::_checked",
    "SELECT '{PG_VERSION}'::nested",
    """SELECT json_populate_record(NULL::holder, '{"c": "PG_VERSION"}')""",
    "SELECT 1::contents",
    "TABLE policed",
]
ORDINARY = [
    "TABLE orders",
    "(SELECT o.copy, mail = 'a@example.com', tags -> 'a', mail::text % 'a' FROM orders o)",
    "SELECT max(mail), count(*), regexp_match(max(mail), 'a') FROM orders",
    "SELECT * FROM orders TABLESAMPLE system (50)",
    "TABLE report",
    f"SELECT $q${READ}$q$, 1 AS pg_read_file -- {READ}",
    "SELECT gen_random_uuid(), gen_salt('bf'), clock_timestamp(), pg_total_relation_size('orders')",
    "SELECT set_config('app.tenant', '7', true), obj_description('orders'::regclass)",
    "SHOW ALL",
]


@pytest.fixture(scope="module")
def db(cluster):
    with cluster.server.new_database() as database:
        database.run(SCHEMA)
        yield database


@pytest.mark.parametrize("tool", ["db_query", "db_stream", "db_explain"])
async def test_a_superusers_read_cannot_reach_past_the_data(db, tool):
    explain = {"analyze": True} if tool == "db_explain" else {}
    async with configured(db.settings, read_only=True) as pg:
        for sql in REFUSED:
            result = await pg.toolkit.call(tool, {"sql": sql, **explain})
            cannot_be_explained = explain and (result.data or {}).get("sqlstate") == "42601"
            assert result.error_code == "DENIED" or cannot_be_explained, (sql, result.error)
    assert db.run("TABLE pg_replication_slots") == []


def test_what_is_refused_would_otherwise_run(db):
    for sql in REFUSED[REFUSED.index(f"SELECT dynamic({QUOTED})") :]:
        db.run(sql)


@pytest.mark.parametrize(
    "power",
    [
        "GRANT postgres TO {}",
        "GRANT pg_write_server_files, pg_read_server_files, pg_execute_server_program TO {}",
        "ALTER ROLE {} REPLICATION",
        "GRANT EXECUTE ON FUNCTION pg_read_file(text) TO {}",
    ],
)
async def test_other_powerful_roles_are_held_alike(db, plain_role, power):
    db.run(f"{power}; GRANT SELECT ON orders TO {{}}".replace("{}", plain_role.username))
    async with configured(plain_role.settings) as pg:
        for sql in REFUSED:
            assert (await pg.failure("db_query", sql=sql)).error_code == "DENIED", sql
        assert await pg.value("SELECT count(*) FROM orders") == 1


async def test_an_ordinary_role_cannot_end_its_other_sessions(plain_role):
    with plain_role.connect() as other:
        pid = other.info.backend_pid
        async with configured(plain_role.settings) as pg:
            for sql in (
                f"SELECT pg_terminate_backend({pid})",
                f"SELECT pg_cancel_backend({pid})",
                f"SELECT a.pg_terminate_backend FROM abs({pid}) a",
                f"SELECT query_to_xml('SELECT pg_terminate_backend({pid})', true, true, '')",
                f"DO $$ BEGIN PERFORM pg_terminate_backend({pid}); END $$",
            ):
                assert (await pg.failure("db_query", sql=sql)).error_code == "DENIED", sql
        assert other.execute("SELECT 1").fetchone() == (1,)


async def test_ordinary_reads_work_for_a_superuser(pg):
    for sql in ORDINARY:
        await pg.rows(sql)


async def test_of_the_systems_views_only_those_that_read_files_are_refused(pg, db):
    views = db.run(
        "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'v' AND oid < 16384 ORDER BY 1"
    )
    refused = {
        view
        for (view,) in views
        if not (await pg.toolkit.call("db_query", {"sql": f"TABLE {view} LIMIT 0"})).success
    }
    assert refused - {"pg_ident_file_mappings"} == {"pg_file_settings", "pg_hba_file_rules"}


@pytest.mark.parametrize(
    ("definition", "sql"),
    [
        ("OPERATOR = (leftarg = point, rightarg = int, function = f)", "point(1, 1) IN (1)"),
        ("OPERATOR ~~ (leftarg = point, rightarg = int, function = f)", "point(1, 1) LIKE 1"),
        ("CAST (point AS bool) WITH FUNCTION f(point) AS IMPLICIT", "NOT point(1, 1)"),
        (
            "OPERATOR ### (leftarg = point, rightarg = int, function = f, negator = !##);"
            "CREATE FUNCTION g(point, int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN END';"
            "CREATE OPERATOR !## (leftarg = point, rightarg = int, function = g, negator = ###)",
            "NOT (point(1, 1) !## 1)",
        ),
    ],
)
async def test_a_function_is_found_where_the_statement_does_not_name_it(database, definition, sql):
    for arguments in ("point", "point, int"):
        body = f"$$SELECT {READ} = ''$$"
        database.run(f"CREATE FUNCTION f({arguments}) RETURNS bool LANGUAGE sql AS {body}")
    database.run(f"CREATE {definition}; SELECT {sql}")
    async with configured(database.settings) as pg:
        assert "pg_read_file()" in (await pg.failure("db_query", sql=f"SELECT {sql}")).error


async def test_a_definition_is_judged_as_it_is_at_each_call(pg, db):
    db.run("CREATE VIEW changing AS SELECT 'a'::text AS v")
    assert await pg.value("TABLE changing") == "a"
    db.run(f"CREATE OR REPLACE VIEW changing AS SELECT {READ} AS v")
    assert (await pg.failure("db_query", sql="TABLE changing")).error == (
        "This tool is read-only: pg_read_file() may do more than read, and the view changing "
        "uses it. Use db_execute, if you have that tool. "
        'If it is safe, add "pg_read_file" to the setting allow_functions.'
    )


async def test_a_function_that_the_settings_allow_runs(db):
    async with configured(db.settings, allow_functions=["dynamic"]) as pg:
        assert await pg.value("SELECT dynamic('SELECT 1')") == "1"
        await pg.failure("db_query", sql=f"SELECT dynamic('SELECT 1'), {READ}")


@pytest.fixture(scope="module")
def server(postgres_server):
    with postgres_server.connect() as connection:
        yield connection.pgconn


@given(st.lists(EXPRESSIONS | st.none(), min_size=1, max_size=6))
def test_calls_are_found_where_the_server_finds_them(server, expressions):
    parts = [one[0].replace("$1", "abs()") if one else "abs(-99)" for one in expressions]
    sql = f"SELECT {','.join(parts)} FROM (SELECT 4 AS size) t".replace("aabs()", "5")
    result = server.exec_(sql.encode())
    calls = [result.get_value(0, at) for at in range(result.nfields)].count(b"99")
    assert list(tokens(sql)).count(("word", "abs")) == calls == expressions.count(None)
