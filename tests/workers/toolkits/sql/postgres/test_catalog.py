"""db_list_tables and db_describe_table."""

import pytest

from tests.workers.toolkits.sql.postgres.calling import configured

SCHEMA = """
CREATE SCHEMA s;
CREATE SCHEMA t;
CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'fine' BEFORE 'glad';
CREATE TABLE customers (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    dropped int,
    name varchar(20) NOT NULL DEFAULT 'anon' CHECK (name <> ''),
    moods mood[],
    twice int GENERATED ALWAYS AS (id * 2) STORED);
ALTER TABLE customers DROP dropped;
CREATE UNIQUE INDEX by_name ON customers (lower(name));
COMMENT ON TABLE customers IS 'People who buy';
COMMENT ON COLUMN customers.name IS 'As they write it';
INSERT INTO customers (name) VALUES ('a'), ('b'), ('c');
ANALYZE customers;
CREATE VIEW names AS SELECT name FROM customers;
CREATE TABLE s.parent (a int, b int, c int, PRIMARY KEY (b, a) INCLUDE (c));
CREATE TABLE child (x int, y int, FOREIGN KEY (y, x) REFERENCES s.parent (b, a));
CREATE MATERIALIZED VIEW s."Order Totals" AS SELECT 1.5 AS total;
COMMENT ON MATERIALIZED VIEW s."Order Totals" IS 'Refreshed nightly';
CREATE TABLE "Child" (upper_case int);
CREATE TABLE "s.parent" (dotted int);
CREATE TABLE "it's ""odd"" " ();
CREATE TABLE "select" ();
CREATE TABLE s.child ();
CREATE TABLE s.twin ();
CREATE TABLE t.twin ();
"""
NAMES = [
    *('"Child"', "child", "customers", '"it\'s ""odd"" "', "names", '"s.parent"', '"select"'),
    *('s."Order Totals"', "s.child", "s.parent", "s.twin", "t.twin"),
]


@pytest.fixture(scope="module", autouse=True)
def schema(db):
    db.run(SCHEMA)


async def describe(pg, name):
    return await pg.data("db_describe_table", table_name=name)


async def test_every_schema_is_listed_with_public_first_and_unqualified(pg):
    data = await pg.data("db_list_tables")
    assert (data["tables"], data["total"], data["next_offset"]) == (NAMES, len(NAMES), None)
    assert data["details"]["names"] == {"kind": "view"}
    assert data["details"]["customers"] == {
        "kind": "table",
        "comment": "People who buy",
        "row_estimate": 3,
    }


async def test_every_listed_name_can_be_described_and_put_into_sql(pg):
    for name in NAMES:
        table = await describe(pg, name)
        selected = (await pg.data("db_query", sql=f"SELECT * FROM {name}"))["columns"]
        assert table["table"] == name
        assert [c["column_name"] for c in table["columns"]] == [c["name"] for c in selected]


async def test_the_list_is_paged_whatever_the_row_cap(db):
    names, offset = [], 0
    async with configured(db.settings, max_rows=1) as pg:
        while offset is not None:
            page = await pg.data("db_list_tables", limit=4, offset=offset)
            names.append(page["tables"])
            offset = page["next_offset"]
    assert names == [NAMES[:4], NAMES[4:8], NAMES[8:]]


@pytest.mark.parametrize(
    ("text", "found"),
    [("TWIN", ["s.twin", "t.twin"]), ("t.", ["t.twin"]), ("%", []), ("'", [NAMES[3]])],
)
async def test_the_filter_is_plain_text_in_any_case(pg, text, found):
    assert (await pg.data("db_list_tables", filter=text))["tables"] == found


async def test_a_table_is_described_in_full(pg):
    table = await describe(pg, "customers")
    assert table.pop("columns") == [
        column("id", "integer", "NO", identity="ALWAYS"),
        column(
            "name",
            "character varying(20)",
            "NO",
            column_default="'anon'::character varying",
            comment="As they write it",
        ),
        column("moods", "mood[]", "YES", enum_labels=["sad", "fine", "glad"]),
        column("twice", "integer", "YES", generated="(id * 2)"),
    ]
    by_name, primary = table.pop("indexes")
    assert (by_name["name"], by_name["unique"]) == ("by_name", True)
    assert "lower((name)::text)" in by_name["definition"]
    assert primary["name"] == "customers_pkey"
    assert table == {
        "table": "customers",
        "kind": "table",
        "comment": "People who buy",
        "row_estimate": 3,
        "primary_key": ["id"],
        "foreign_keys": [],
        "checks": ["CHECK (name::text <> ''::text)"],
    }


def column(name, data_type, is_nullable, **more):
    always = {"column_name": name, "data_type": data_type, "is_nullable": is_nullable}
    return always | {"column_default": None} | more


async def test_keys_keep_their_order_and_pair_by_position(pg):
    parent = await describe(pg, "s.parent")
    assert (parent["primary_key"], parent["referenced_by"]) == (["b", "a"], ["child"])
    (key,) = (await describe(pg, "child"))["foreign_keys"]
    assert (key["columns"], key["references"]) == (["y", "x"], "s.parent")
    assert key["referenced_columns"] == ["b", "a"]


async def test_a_materialized_view_comes_with_its_comment(pg):
    name = 's."Order Totals"'
    listed, described = (await pg.data("db_list_tables"))["details"][name], await describe(pg, name)
    for found in (listed, described):
        assert (found["kind"], found["comment"]) == ("materialized view", "Refreshed nightly")
    assert described["columns"] == [column("total", "numeric", "YES")]
    assert "1.5 AS total" in described["definition"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("public.customers", "customers"),
        (" CUSTOMERS ", "customers"),
        ("Child", '"Child"'),
        ("parent", "s.parent"),
        ("s.Order Totals", 's."Order Totals"'),
        ("order totals", 's."Order Totals"'),
        ("pg_class", "pg_class"),
    ],
)
async def test_a_name_is_found_as_people_type_it(pg, typed, meant):
    assert (await describe(pg, typed))["table"] == meant


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("custmers", "Did you mean customers?"),
        ("order_totals", 'Did you mean s."Order Totals"?'),
        ("twin", "could be any of: s.twin, t.twin."),
        ("'; DROP TABLE x; --", "db_list_tables lists"),
    ],
)
async def test_a_wrong_name_gets_the_nearest(pg, typed, advice):
    assert advice in (await pg.failure("db_describe_table", table_name=typed)).error


async def test_a_role_is_shown_only_what_it_may_use(db, plain_role):
    db.run(f"GRANT SELECT ON names, s.twin TO {plain_role.username}")  # Not on the schema s.
    async with configured(plain_role.settings) as pg:
        assert (await pg.data("db_list_tables"))["tables"] == ["names"]
        result = await pg.failure("db_describe_table", table_name="custmers")
    assert "customers" not in result.error


async def test_a_users_function_cannot_stand_in_for_the_catalogs(database):
    database.run(
        """
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE SCHEMA s; CREATE TABLE s.t ();
        CREATE FUNCTION format(text, name, name) RETURNS text LANGUAGE sql AS 'SELECT ''no''';
        CREATE FUNCTION unnest(int2[]) RETURNS SETOF int2 LANGUAGE sql AS 'SELECT 9::int2';
        """
    )
    async with configured(database.settings) as pg:
        assert (await pg.data("db_list_tables"))["tables"] == ["t", "s.t"]
        assert (await describe(pg, "t"))["primary_key"] == ["id"]


async def test_a_table_with_2000_partitions_is_listed_once(database):
    database.run(
        """
        CREATE TABLE events (day int) PARTITION BY LIST (day);
        CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0);
        INSERT INTO events SELECT 0 FROM generate_series(1, 7);
        ANALYZE events
        """
    )
    # Two levels, because attaching a partition takes longer the more siblings it has.
    for group in range(1, 41):
        values = range(group * 50, group * 50 + 50)
        database.run(
            f"CREATE TABLE group_{group} PARTITION OF events"
            f" FOR VALUES IN {tuple(values)} PARTITION BY LIST (day);"
            + "".join(
                f"CREATE TABLE events_{n} PARTITION OF group_{group} FOR VALUES IN ({n});"
                for n in values
            )
        )
    async with configured(database.settings) as pg:
        listed = await pg.data("db_list_tables")
        table = await describe(pg, "events")
    assert listed["details"] == {"events": {"kind": "partitioned table", "row_estimate": 7}}
    assert (table["partitioned_by"], table["partitions"]) == ("LIST (day)", 41)
