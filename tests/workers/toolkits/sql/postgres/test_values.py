"""Values come out exactly as the database holds them."""

import time

import pytest

from tests.workers.toolkits.sql.postgres.calling import configured

# Each expression, and the JSON text that it must become.
VALUES = {
    "9223372036854775807::int8": "9223372036854775807",
    "(-32768)::int2": "-32768",
    "true": "true",
    "NULL::int": "null",
    "1.10::numeric": '"1.10"',
    "'NaN'::numeric": '"NaN"',
    "1.5::float8": "1.5",
    "0.1::float8 + 0.2::float8": "0.30000000000000004",
    "0.1::float4": "0.1",
    "'-0'::float8": "-0.0",
    "'NaN'::float8": '"NaN"',
    "'-Infinity'::float8": '"-Infinity"',
    "date '2024-03-05'": '"2024-03-05"',
    "timestamp '2024-03-05 08:00'": '"2024-03-05T08:00:00"',
    "timestamp '2024-03-05 08:00:00.000001'": '"2024-03-05T08:00:00.000001"',
    "timestamptz '2024-03-05 08:00+02'": '"2024-03-05T06:00:00+00:00"',
    "timestamptz '0044-03-15 12:00+00 BC'": '"0044-03-15T12:00:00+00:00 BC"',
    "'-infinity'::timestamptz": '"-infinity"',
    "'infinity'::date": '"infinity"',
    "date '0044-03-15 BC'": '"0044-03-15 BC"',
    "date '12345-01-01'": '"12345-01-01"',
    """'{"n":9007199254740993}'::jsonb""": '{"n": 9007199254740993}',
    "'[1.10, 1e400, 123456789012345678901234567890]'::json": (
        "[1.10, 1e400, 123456789012345678901234567890]"
    ),
    "array[[1,2],[3,null]]": "[[1,2],[3,null]]",
    "array[1.10, 'NaN']": '["1.10","NaN"]',
    "array[1.5, 'NaN']::float8[]": '[1.5,"NaN"]',
    "array[timestamptz '2024-03-05 08:00+02']": '["2024-03-05T06:00:00+00:00"]',
    """array['{"a": [1]}', 'null', '"NULL"']::jsonb[]""": '[{"a": [1]},null,"NULL"]',
    r"""array['NULL', null, '', 'a,b', '{"\}']""": r'["NULL",null,"","a,b","{\"\\}"]',
    "'{}'::int[]": "[]",
    "'[0:1]={7,8}'::int[]": "[7,8]",
    "array[box '(1,1),(0,0)', box '(3,3),(2,2)']": '["(1,1),(0,0)","(3,3),(2,2)"]',
    "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": '"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"',
    r"'\x00ff'::bytea": r'"\\x00ff"',
    "time '24:00'": '"24:00:00"',
    "interval '1 month'": '"1 mon"',
    "int4range(1, 5)": '"[1,5)"',
    "point(1, 2)": '"(1,2)"',
    "'1 2'::int2vector": '"1 2"',
    "row(1, 'a b')": r'"(1,\"a b\")"',
    "'glad'::mood": '"glad"',
    "array['glad'::mood]": '["glad"]',
    "5::positive": "5",
    "array[5::positive]": "[5]",
    "'{1,2}'::pair": "[1,2]",
    "array['{1,2}'::pair, '{3,4}'::pair]": "[[1,2],[3,4]]",
    "''": '""',
    "'é' || chr(1) || chr(10) || '%b\"'": r'"é\u0001\n%b\""',
    "chr(233)": '"é"',
}
TYPES = """
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN pair AS positive[];
"""
UNUSUAL = {
    "DateStyle": "German",
    "IntervalStyle": "iso_8601",
    "extra_float_digits": "-5",
    "bytea_output": "escape",
    "standard_conforming_strings": "off",
    "array_nulls": "off",
}


@pytest.fixture(scope="module", params=["usual", "unusual"])
def server(request, postgres_server):
    unusual = request.param == "unusual"
    encoding = "LATIN1" if unusual else "UTF8"
    with postgres_server.new_database(f"TEMPLATE template0 ENCODING {encoding} LOCALE 'C'") as db:
        db.run(TYPES)
        db.run(f"ALTER DATABASE {db.database} SET TimeZone = 'UTC'")
        for name, value in UNUSUAL.items() if unusual else ():
            db.run(f"ALTER DATABASE {db.database} SET {name} = '{value}'")
        yield db


@pytest.fixture
def machine_far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("machine_far_from_utc")
@pytest.mark.parametrize("tool", ["db_query", "db_stream", "db_execute"])
async def test_each_value_has_its_exact_json_whatever_the_servers_settings(server, tool):
    found = {}
    async with configured(server.settings) as pg:
        for expression in VALUES:
            result = await pg.toolkit.call(tool, {"sql": f"SELECT {expression} AS v"})
            text = result.raise_for_error().data_json.partition('"rows":[{"v":')[2]
            found[expression] = text.partition('}],"row_count"')[0].removesuffix("}]}]")
    assert found == VALUES


async def test_parameters_are_read_alike_whatever_the_servers_settings(server):
    async with configured(server.settings) as pg:
        assert await pg.value("SELECT $1::text[]", ["é", None]) == ["é", None]
        assert await pg.value("SELECT $1::timestamptz", "2024-03-05") == "2024-03-05T00:00:00+00:00"


@pytest.mark.parametrize(
    ("zone", "expected"),
    [("Europe/Paris", "2024-03-05T07:00:00+01:00"), ("Asia/Kolkata", "2024-03-05T11:30:00+05:30")],
)
async def test_the_timezone_setting_chooses_the_offset(db, zone, expected):
    async with configured(db.settings, timezone=zone) as pg:
        assert await pg.value("SELECT timestamptz '2024-03-05 08:00+02'") == expected


async def test_times_are_read_and_grouped_in_the_databases_own_zone(database):
    database.run(f"""
        ALTER DATABASE {database.database} SET TimeZone = 'America/New_York';
        CREATE TABLE sales (at timestamptz);
        INSERT INTO sales VALUES ('2024-03-05 22:00-05');
        CREATE VIEW daily AS SELECT at::date AS day, count(*) AS n FROM sales GROUP BY 1""")
    async with configured(database.settings) as pg:
        added = await pg.data(
            "db_execute", sql="INSERT INTO sales VALUES ('2024-03-05 09:00') RETURNING at"
        )
        assert added["rows"] == [{"at": "2024-03-05T09:00:00-05:00"}]
        assert await pg.rows("TABLE daily") == [{"day": "2024-03-05", "n": 2}]


async def test_columns_of_one_name_lose_no_value(pg):
    assert await pg.rows("SELECT 1 AS id, 2 AS id") == [{"id": 1, "id_2": 2}]
    assert await pg.rows("SELECT 1 AS id, 2 AS id, 3 AS id_2") == [{"id": 1, "id_3": 2, "id_2": 3}]


async def test_a_columns_name_may_hold_anything(pg):
    assert await pg.rows('SELECT 1 AS "100%b ""é\\"') == [{'100%b "é\\': 1}]


async def test_no_rows_still_come_with_their_columns(pg):
    assert await pg.data("db_query", sql="SELECT 1 AS n, ''::text AS s WHERE false") == {
        "rows": [],
        "row_count": 0,
        "truncated": False,
        "columns": [{"name": "n", "type": "integer"}, {"name": "s", "type": "text"}],
    }


async def test_rows_without_columns_are_empty_objects(pg):
    assert await pg.rows("SELECT FROM generate_series(1, 2)") == [{}, {}]


async def test_a_byte_that_is_not_utf8_is_shown_and_its_column_named(postgres_server):
    with postgres_server.new_database("TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'") as db:
        async with configured(db.settings) as pg:
            sql = "SELECT 'caf' || chr(233) AS old, 'é' AS new"
            result = await pg.toolkit.call("db_query", {"sql": sql})
    assert result.data["rows"] == [{"old": "caf\\xe9", "new": "é"}]
    assert [warning.split()[1] for warning in result.warnings] == ['"old"']
