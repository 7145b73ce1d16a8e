"""Reading and purging, on a store of the test's own."""

import asyncio
import re
import time

import pytest
import sqlalchemy as sa

from toolcrib_server.audit.filters import Filter
from toolcrib_server.audit.history import History, Period
from toolcrib_server.audit.log import MAX_WAITING, AuditLog
from toolcrib_server.audit.rows import Row
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.roles import BUILT_IN
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import Sqlite
from toolcrib_server.store.sealing import Sealer, new_secret_key

ADMIN = Caller("u1", "admin", Role("admin", BUILT_IN["admin"]))
AGENT = Caller("u2", "ana", Role("agent", BUILT_IN["agent"]))
DAY = 86_400


def call(days_ago, run_id):
    return Row(time.time() - days_ago * DAY, "call", AGENT, "tool", run_id=run_id)


@pytest.fixture
def backend(tmp_path):
    return Sqlite(tmp_path / "store.db")


@pytest.fixture
async def store(backend):
    await (opened := Store(backend, Sealer(new_secret_key()))).open()
    yield opened
    await opened.close()


@pytest.fixture
async def log(store):
    writing = asyncio.create_task((started := AuditLog(store)).run())
    yield started
    started.close()
    await writing


async def test_rows_and_runs_are_kept_for_audit_days_or_for_ever(store, log):
    for row in (call(31, "old"), call(31, "long"), call(29, "long")):
        log.add(row)
    for days, rows, runs in [(0, 3, ["long", "old"]), (30, 1, ["long"])]:
        history = History(store, log, days)
        await log.flush()
        await history.purge()
        assert len(await history.entries(ADMIN, Filter(), 10)) == rows
        assert [run.id for run in (await history.runs(ADMIN, "", 10))[0]] == runs


async def test_an_export_can_go_on_after_its_last_row_was_purged(store, log):
    history = History(store, log, 30)
    log.add(call(31, "old"))
    [exported] = await history.entries(ADMIN, Filter(), 10)
    await history.purge()
    log.add(call(0, "new"))
    assert [row.run_id for row in await history.entries(ADMIN, Filter(), 10, past=exported.id)] == [
        "new"
    ]


async def test_runs_and_timelines_are_read_in_order_from_indexes(backend, store, log):
    history, queries = History(store, log, 0), []

    def note(connection, cursor, statement, parameters, *rest):
        queries.append((statement, parameters))

    sa.event.listen(backend.engine, "before_cursor_execute", note)
    await history.runs(ADMIN, "ana", 10)
    await history.entries(AGENT, Filter(run_id="run"), 10, past=5)
    for wanted in (Filter(user="ana"), Filter(tool="shop.refund")):
        await history.entries(ADMIN, wanted, 10, newest_first=True)
    for caller in (ADMIN, AGENT):
        await history.runs(caller, "", 10)
        await history.runs(caller, "", 10, "1.5 run")
        await history.entries(caller, Filter(call_id="call"), 10)
    sa.event.remove(backend.engine, "before_cursor_execute", note)

    assert len(queries) == 15
    with backend.engine.connect() as connection:
        for statement, parameters in queries:
            plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).all()
            assert re.search("INDEX ix_|PRIMARY KEY", plan[0].detail), statement
            assert "TEMP B-TREE" not in str(plan), statement
            assert "run_id = " not in statement or "run_id=? AND user_id=?" in str(plan)


async def test_closing_stores_what_is_waiting(store):
    log = AuditLog(store)
    for _ in range(3):
        log.add(call(0, "last"))
    log.close()
    await log.run()
    assert await store.read(lambda c: c.exec_driver_sql("SELECT calls FROM runs").scalar()) == 3


async def test_no_call_is_taken_while_too_many_rows_wait(store):
    log, row = AuditLog(store), call(0, "run")
    for _ in range(MAX_WAITING):
        log.check_room()
        log.add(row)
    with pytest.raises(Refusal, match="audit log cannot be written"):
        log.check_room()


async def test_activity_is_summed_by_period_and_says_how_far_back_it_reached(
    open_store, monkeypatch
):
    store = await open_store()
    writing = asyncio.create_task((log := AuditLog(store)).run())
    history, now = History(store, log, 0), 1_000_000 * 60 + 30
    monkeypatch.setattr(time, "time", lambda: now)
    for seconds_ago, outcome, ms in [
        (500, "ok", 1),
        (120, "ok", 2),
        (1, "ok", 3),
        (0, "TIMEOUT", 5),
    ]:
        log.add(row := Row(now - seconds_ago, "call", AGENT, "tool", run_id="run"))
        row.outcome, row.duration_ms = outcome, ms
    log.note(AGENT, "configure", "not a call")

    earliest, empty, latest = (activity := await history.activity(AGENT, 60, 3)).periods
    assert earliest == Period(now - 150, 1, 0, 2, 2) and empty == Period(now - 90)
    assert latest == Period(now - 30, 2, 1, 8, 5) and activity.complete_since == 0

    monkeypatch.setattr("toolcrib_server.audit.history._ACTIVITY_ROWS", 3)
    activity = await history.activity(ADMIN, 60, 3)
    assert [period.calls for period in activity.periods] == [0, 0, 2]
    assert activity.complete_since == now - 120
    log.close()
    await writing
