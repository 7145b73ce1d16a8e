"""What an auditor asks: who did it, to how many rows, and on whose word."""

import sqlite3
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.deploy.fleet import KEY, SECRETS
from toolcrib import PermissionDeniedError
from toolcrib._formats import json_text
from toolcrib_server.audit.summary import summarise_result
from toolcrib_worker.testing import LocalGateway

REFUND = "UPDATE orders SET status = 'refunded' WHERE id = ?"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def shop(request, tmp_path_factory, postgres_server):
    """A gateway on each kind of store, after ana's refund, and bo's read and mistake."""
    path = tmp_path_factory.mktemp("shop") / "shop.db"
    with closing(sqlite3.connect(path)) as file:
        file.executescript("CREATE TABLE orders (id, status); INSERT INTO orders VALUES (317, '')")
    config = {
        "toolkits": [{"toolkit": "sqlite", "name": "shop", "config": {"path": str(path)}}],
        "roles": {"auditor": {"read_audit": True}},
    }
    with (
        postgres_server.new_database() as database,
        LocalGateway(
            config=config | ({"store": database.url} if request.param == "postgres" else {}),
            env=SECRETS,
        ) as gateway,
        gateway.client(KEY, session=False) as admin,
        gateway.client(admin.admin.add_user("ana", "agent"), session=False) as ana,
        gateway.client(admin.admin.add_user("bo", "agent"), session=False) as bo,
        gateway.client(admin.admin.add_user("cy", "auditor"), session=False) as auditor,
    ):
        refund = {"sql": REFUND, "params": [317]}
        admin.approvals.approve(ana.tools.call("shop.db_execute", refund).approval_id)
        ana.tools.call("shop.db_execute", refund).raise_for_error()
        auditor.between = time.time()
        bo.tools.call("shop.db_query", {"sql": "SELECT '100% \"Zoë\"'"}).raise_for_error()
        bo.tools.call("shop.db_query", {"sql": "SELECT nothing"})
        yield auditor


def test_the_log_says_who_refunded_an_order_and_how_many_rows_changed(shop):
    (row,) = shop.runs.entries(grep="[317]", outcome="OK")
    assert (row.user, row.approver) == ("ana", "admin")
    assert row.result.startswith("affected: 1")


@pytest.mark.parametrize(
    ("filters", "outcomes"),
    [
        ({"user": "bo"}, ["ok", "TOOL_ERROR"]),
        ({"user": "b"}, []),
        ({"tool": "shop.db_query"}, ["ok", "TOOL_ERROR"]),
        ({"tool": "db_execute", "user": "ana"}, ["APPROVAL_REQUIRED", "ok"]),
        ({"tool": "shop.*query", "outcome": "tool_error"}, ["TOOL_ERROR"]),
        ({"tool": "shop.db_quer_*"}, []),
        ({"outcome": "failed", "tool": "shop.*"}, ["TOOL_ERROR"]),
        ({"outcome": "approved"}, ["approved"]),
        ({"grep": '100% "Zoë"'}, ["ok"]),
        ({"grep": "1%0"}, []),
        ({"grep": "select NOTHING"}, ["TOOL_ERROR"]),
        ({"grep": "\0' OR 1"}, []),
    ],
)
def test_each_filter_keeps_just_its_rows(shop, filters, outcomes):
    assert [row.outcome for row in shop.runs.entries(**filters)] == outcomes


def test_since_and_until_divide_the_log(shop):
    before = shop.runs.entries(until=shop.between, tool="shop.*")
    after = shop.runs.entries(since=shop.between, tool="shop.*")
    assert ({row.user for row in before}, {row.user for row in after}) == ({"ana", "admin"}, {"bo"})
    assert before + after == shop.runs.entries(tool="shop.*")
    assert shop.runs.entries(since=time.time() + 60) == []


def test_an_approved_write_is_one_run_that_has_not_failed(shop):
    (run,) = shop.runs.list(user="ana")
    assert (run.tool, run.calls, run.failures) == ("shop.db_execute", 2, 0)
    assert [row.outcome for row in shop.runs.inspect(run.id)] == [
        "APPROVAL_REQUIRED",
        "approved",
        "ok",
    ]


def test_a_reader_of_the_log_can_do_nothing_else(shop):
    assert shop.tools.list() == [] and shop.approvals.list() == []
    assert not shop.tools.call("shop.db_query", {"sql": "SELECT 1"}).success
    with pytest.raises(PermissionDeniedError):
        shop.admin.add_user("friend", "admin")


@pytest.mark.parametrize(
    ("data", "summary"),
    [
        ({"affected": 2, "committed": False}, "affected: 2, committed: false"),
        ({"results": [{"affected": 2}, {"affected": 3}]}, "affected: 5, results: 2 items"),
        ({"body": {"id": "re_1", "key": "sk_live_new"}}, "body.id: re_1"),
        ("a new password", "14 characters"),
        ({"affected": 9000, "rows": ["x" * 20_000]}, "affected: 9000"),
        ({"results": [{"affected": 2, "rows": ["x" * 20_000]}, {"affected": 1}]}, "affected: 3"),
    ],
)
def test_a_summary_has_counts_and_ids_but_no_other_text(data, summary):
    assert summarise_result(json_text.dumps(data), str) == summary


@given(
    st.recursive(st.integers() | st.text(), lambda s: st.lists(s) | st.dictionaries(st.text(), s))
)
def test_any_result_has_a_short_summary(data):
    assert len(summarise_result(json_text.dumps(data), str)) < 2000
