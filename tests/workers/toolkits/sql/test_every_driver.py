"""What holds on PostgreSQL, SQLite, MariaDB and MySQL alike."""

import asyncio

import pytest

DIGITS = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))


def tens(power):
    """A FROM list of 10 ** power rows."""
    return ", ".join(f"({DIGITS}) t{n}" for n in range(power))


async def test_a_result_has_one_shape(sql):
    found = await sql.data("db_query", sql="SELECT id, name, id FROM customers WHERE id = 1;")
    assert found["rows"] == [{"id": 1, "name": "ana", "id_2": 1}]
    assert (found["row_count"], found["truncated"]) == (1, False)
    none = await sql.data("db_query", sql="SELECT name FROM customers WHERE id = 0")
    assert (none["rows"], [column["name"] for column in none["columns"]]) == ([], ["name"])


async def test_values_come_back_as_they_were_sent(sql):
    texts = ["", "a\\'; DROP TABLE orders; --", '"\\"', "é😀\n\t", "%s ? :a $1"]
    for value in [*texts, 2**63 - 1, -(2**63), None]:
        assert await sql.value("SELECT %s AS v", value) == value


async def test_a_placeholder_is_found_only_outside_quotes_and_comments(sql):
    text = "SELECT 7 % 2 AS a, '%s;' AS b /* %s */ FROM customers WHERE name LIKE 'a%' AND 1 = %s"
    assert await sql.rows(text, 1) == [{"a": 1, "b": "%s;"}]
    wrong = await sql.failure("db_query", sql="SELECT %s, %s", params=[1])
    assert wrong.error_code == "INVALID_ARGUMENTS"


async def test_a_parameter_works_as_its_literal_would(shop, sql):
    mark, times = ("$1", 1) if shop.kind == "postgres" else ("?", 2)
    text = f"SELECT count(*) FROM customers WHERE {mark} IS NULL OR name = {mark}"
    assert [await sql.value(text, *[name] * times) for name in ("bo", None, "fern")] == [1, 2, 0]


@pytest.mark.parametrize(
    "text",
    [
        "DELETE FROM orders",
        "DROP TABLE orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "WITH one AS (SELECT 1) DELETE FROM orders",
        "CREATE TEMPORARY TABLE notes (n integer)",
        "COMMIT",
    ],
)
async def test_a_read_changes_nothing(shop, sql, text):
    for tool in ("db_query", "db_stream"):
        await sql.failure(tool, sql=text)
    await sql.toolkit.call("db_explain", {"sql": text, "analyze": shop.kind != "sqlite"})
    assert len(shop.orders()) == 3


async def test_a_read_stops_at_its_limits(shop):
    async with shop.configured(max_rows=10, max_bytes=1024) as sql:
        found = await sql.data("db_query", sql=f"/* x */ SELECT t0.d FROM {tens(7)}")
        assert (found["row_count"], found["truncated"]) == (10, True)
        wide = await sql.data("db_query", sql=f"SELECT %s AS v FROM {tens(1)}", params=["x" * 400])
        assert (wide["row_count"], wide["truncated"]) == (2, True)
        huge = await sql.failure("db_query", sql="SELECT %s AS v", params=["x" * 2000])
        assert huge.error_code == "TOO_LARGE"
        chunks = await sql.data("db_stream", sql=f"SELECT t0.d FROM {tens(4)}")
        assert sum(len(chunk["rows"]) for chunk in chunks) == 10_000


async def test_a_timeout_ends_the_statement_and_undoes_it(shop):
    endless = f"SELECT sum(t0.d + t5.d + t10.d) FROM {tens(11)}"
    async with shop.configured(statement_timeout=0.5, pool_size=1) as sql:
        assert (await sql.failure("db_query", sql=endless)).error_code == "TIMEOUT"
        steps = [{"sql": "UPDATE orders SET cents = 0"}, {"sql": endless}]
        stopped = await sql.failure("db_transaction", statements=steps)
        assert (stopped.error_code, stopped.outcome_unknown) == ("TIMEOUT", False)
    await asyncio.to_thread(shop.run, "UPDATE orders SET cents = cents + 1")  # Its locks are gone.
    assert shop.orders() == {1: 101, 2: 201, 3: 301}


async def test_an_error_says_where_and_what_was_meant(sql):
    missing = await sql.failure("db_query", sql="SELECT * FROM ordres")
    assert (missing.data["position"], missing.data["hint"]) == (15, "Did you mean orders?")
    assert (await sql.failure("db_query", sql="SELECT id, nope FROM orders")).data["position"] == 12


async def test_a_write_is_counted_and_can_be_rehearsed_or_limited(shop, sql):
    change = {"sql": "UPDATE orders SET cents = %s WHERE customer_id = 1", "params": [100]}
    expected = {"affected": 2, "command": "UPDATE", "committed": False}
    assert await sql.data("db_execute", **change, dry_run=True) == expected
    assert (await sql.failure("db_execute", **change, max_affected=1)).data["affected"] == 2
    assert shop.orders()[2] == 200
    assert await sql.data("db_execute", **change, max_affected=2) == expected | {"committed": True}
    assert shop.orders()[2] == 100


async def test_a_limit_counts_what_cascades(shop, sql):
    gone = "DELETE FROM customers WHERE id = 1"
    assert (await sql.failure("db_execute", sql=gone, max_affected=1)).data["affected"] == 3
    assert (await sql.data("db_execute", sql=gone, dry_run=True))["affected"] == 3
    assert len(shop.orders()) == 3
    assert (await sql.data("db_execute", sql=gone))["affected"] == 1
    assert shop.orders() == {3: 300}


async def test_a_limit_counts_what_triggers_change(shop, sql):
    on = "CREATE TRIGGER t AFTER UPDATE ON customers FOR EACH ROW"
    body = "BEGIN UPDATE orders SET cents = 0;"
    if shop.kind == "postgres":
        function = f"CREATE FUNCTION f() RETURNS trigger AS '{body} RETURN NULL; END'"
        shop.run(f"{function} LANGUAGE plpgsql; {on} EXECUTE FUNCTION f()")
    else:
        shop.run(f"{on} {body} END;")
    rename = "UPDATE customers SET name = 'x' WHERE id = 1"
    assert (await sql.failure("db_execute", sql=rename, max_affected=1)).data["affected"] == 4
    assert shop.orders()[3] == 300


async def test_ddl_runs_but_not_under_a_limit(shop, sql):
    await sql.failure("db_execute", sql="DROP TABLE orders", max_affected=5)
    assert len(shop.orders()) == 3
    assert (await sql.data("db_execute", sql="DROP TABLE orders"))["command"] == "DROP TABLE"


async def test_a_transaction_is_all_or_nothing(shop, sql):
    steps = [{"sql": "DELETE FROM orders"}, {"sql": "INSERT INTO orders VALUES (9, 99, 0)"}]
    assert (await sql.failure("db_transaction", statements=steps)).data["statement"] == 2
    assert len(shop.orders()) == 3
    steps[1]["sql"] = "INSERT INTO orders VALUES (9, 2, 0)"
    done = await sql.data("db_transaction", statements=steps)
    assert [result["affected"] for result in done["results"]] == [3, 1]


async def test_what_a_call_leaves_in_its_session_is_gone_by_the_next(shop):
    async with shop.configured(pool_size=1) as sql:
        await sql.data("db_execute", sql="CREATE TEMPORARY TABLE orders (n integer)")
        assert await sql.value("SELECT count(*) FROM orders") == 3


async def test_a_plan_is_text(sql):
    plan = await sql.data("db_explain", sql="SELECT * FROM orders WHERE cents = %s", params=[1])
    assert "orders" in plan["plan"]


async def test_a_listed_name_means_its_table_in_every_tool(shop, sql):
    mark = '"' if shop.kind in ("postgres", "sqlite") else "`"
    odd = [f"{mark}{name}{mark}" for name in ("Order Totals", "order")]
    shop.run(
        f"CREATE TABLE {odd[0]} (a integer, b integer, PRIMARY KEY (b, a));"
        f"CREATE TABLE {odd[1]} (x integer, y integer,"
        f" FOREIGN KEY (y, x) REFERENCES {odd[0]} (b, a));"
    )
    listed = await sql.data("db_list_tables", filter="ORDER")
    assert set(listed["tables"]) == {*odd, "orders"}
    for name in listed["tables"]:
        await sql.rows(f"SELECT * FROM {name}")
        assert (await sql.data("db_describe_table", table_name=name))["table"] == name
    totals = await sql.data("db_describe_table", table_name="order totals")
    [key] = (await sql.data("db_describe_table", table_name="order"))["foreign_keys"]
    assert totals["primary_key"] == key["referenced_columns"] == ["b", "a"]
    assert (key["columns"], key["references"]) == (["y", "x"], odd[0])
    assert (
        "Did you mean orders?" in (await sql.failure("db_describe_table", table_name="ordrs")).error
    )


async def test_one_call_gives_the_schema_in_few_characters(shop, sql):
    for n in range(9):
        columns = "".join(f", attribute_{c} varchar(80)" for c in range(5 if n < 4 else 6))
        shop.run(f"CREATE TABLE department_{n} (id integer PRIMARY KEY{columns});")
    text = await sql.data("db_schema")
    assert text.count("attribute_") == 50 and len(text) < 4000
    narrowed = (await sql.data("db_schema", filter="orders, Customers")).lower()
    assert "department" not in narrowed
    assert " pk, customer_id int" in narrowed and "-> customers(id)" in narrowed


async def test_past_its_budget_the_schema_is_names_and_the_way_to_narrow(shop, sql):
    shop.run("".join(f"CREATE VIEW report_{n} AS SELECT 1 AS n;" for n in range(201)))
    text = await sql.data("db_schema")
    assert "`filter`" in text and "report_200" in text and "customer_id" not in text


TOOLS = {
    "mine": {
        "description": "Orders.",
        "sql": "SELECT id FROM orders WHERE customer_id = :me AND ':no' <> '' ORDER BY id LIMIT :n",
        "params": {"me": {"type": "integer"}, "n": {"type": "integer", "default": 10}},
    },
    "count": {"description": "All.", "sql": "SELECT count(*) AS n FROM orders"},
    "move": {
        "description": "Move an amount.",
        "side_effects": "write",
        "max_affected": 2,
        "sql": [
            "UPDATE orders SET cents = cents - :cents WHERE id = 3",
            "UPDATE orders SET cents = cents + :cents WHERE id <= :last",
        ],
        "params": {"cents": {"type": "integer"}, "last": {"type": "integer"}},
    },
}


async def test_declared_tools_read_and_write(shop):
    async with shop.configured(free_sql=False, tools=TOOLS, pool_size=1) as sql:
        assert [tool.name for tool in sql.toolkit.tools] == list(TOOLS)
        assert (await sql.data("mine", me=1))["rows"] == [{"id": 1}, {"id": 2}]
        assert (await sql.data("mine", me=1.0, n=1))["rows"] == [{"id": 1}]
        assert (await sql.failure("move", cents=5, last=2)).data["affected"] == 3
        moved = await sql.data("move", cents=5, last=1)
        assert moved == {"affected": 2, "command": "UPDATE", "committed": True}
        assert (await sql.data("count"))["rows"] == [{"n": 3}]
    assert shop.orders() == {1: 105, 2: 200, 3: 295}


async def test_a_declared_read_follows_a_change_to_its_table(shop):
    tools = {"one": {"description": "One.", "sql": "SELECT * FROM customers WHERE id = 1"}}
    async with shop.configured(tools=tools, pool_size=1) as sql:
        await sql.data("one")
        shop.run("ALTER TABLE customers ADD COLUMN age integer")
        assert (await sql.data("one"))["rows"] == [{"id": 1, "name": "ana", "age": None}]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("SELECT nope FROM orders WHERE id = :me", "at character 8"),
        (["SELECT :me", "SELECT * FROM ordres"], "In statement 2"),
        ("SELECT * FROM orders WHERE id = :mee", 'Did you mean "me"'),
        ("SELECT * FROM orders", "does not use :me"),
        ("DELETE FROM orders WHERE id = :me", "side_effects: write"),
    ],
)
async def test_a_mistake_in_a_declared_tool_fails_when_it_is_configured(shop, text, said):
    tool = {"description": "x", "sql": text, "params": {"me": {"type": "integer"}}}
    refusal = str(await shop.refusal(tools={"broken": tool}))
    assert 'Tool "broken"' in refusal and said in refusal


async def test_a_mistyped_keyword_of_a_parameter_is_refused(shop):
    tool = {"description": "x", "sql": "SELECT :n", "params": {"n": {"maximun": 5}}}
    assert 'Did you mean "maximum"' in str(await shop.refusal(tools={"broken": tool}))


def test_a_preview_changes_nothing_and_caps_the_approved_run(shop, gateway, new_key):
    tool = {"description": "x", "side_effects": "write", "sql": "UPDATE orders SET cents = 0"}
    with gateway.client(new_key(), on_approval=None) as crib:
        settings = shop.database.settings | {"tools": {"clear": tool}}
        reply = crib.toolkits.configure(shop.toolkit.name, settings, name="shop")
        assert reply.status == "ok", reply.message
        asked = crib.tools.call("shop.clear").approval_id
        assert crib.approvals.get(asked).preview == {"affected": 3, "rows": []}
        shop.run("INSERT INTO orders VALUES (4, 2, 400)")
        crib.approvals.approve(asked)
        assert "more than the 3 in the preview" in crib.tools.call("shop.clear").error

        asked = crib.tools.call("shop.db_execute", {"sql": "DELETE FROM orders"}).approval_id
        assert crib.approvals.get(asked).preview is None
        assert crib.approvals.preview(asked).preview["affected"] == 4
        assert shop.orders() == {1: 100, 2: 200, 3: 300, 4: 400}
        crib.approvals.approve(asked)
        assert crib.tools.call("shop.db_execute", {"sql": "DELETE FROM orders"}).success
