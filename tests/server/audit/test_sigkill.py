"""What is left when the gateway dies without warning."""

import asyncio
import contextlib
import itertools
import json

import pytest

from tests.support.waiting import eventually_async
from toolcrib import AsyncClient, UnavailableError
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

INSERT = "INSERT INTO writes VALUES ($1)"
# It waits for a lock that the test holds, so one write is sure to be running at the kill.
HELD = "INSERT INTO writes SELECT $1 FROM pg_advisory_xact_lock_shared(1)"
WAITING = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = %s"


async def test_every_write_has_its_row_and_approvals_are_as_they_were(database):
    database.run("CREATE TABLE writes (n integer)")
    config = {
        "toolkits": [{"toolkit": "postgres", "name": "shop", "config": {"url": database.url}}],
        "roles": {"writer": {"allow": "*", "preapprove": "shop.db_execute"}},
    }
    numbers, answered = itertools.count(1), set()

    async def write(crib, sql):
        with contextlib.suppress(UnavailableError):
            for n in numbers:
                result = await crib.tools.call(
                    "db_execute", {"sql": sql, "params": [n]}, run_id="w"
                )
                result.raise_for_error()
                answered.add(n)

    with LocalGateway(config=config) as gateway, database.connect() as holder:
        spent, unspent = ({"sql": INSERT, "params": [n]} for n in (-1, -2))
        with gateway.client(session=False, on_approval=None) as admin:
            for arguments in (unspent, spent):
                admin.approvals.approve(admin.tools.call("db_execute", arguments).approval_id)
            admin.tools.call("db_execute", spent, run_id="w").raise_for_error()

        holder.execute("SELECT pg_advisory_lock(1)")
        key = gateway.add_user("writer", "writer")
        async with AsyncClient(gateway.address, key, session=False, reconnect_timeout=0) as crib:
            writers = asyncio.gather(*(write(crib, sql) for sql in [HELD, *[INSERT] * 16]))
            await eventually_async(lambda: len(answered) > 200 or writers.done())
            assert await asyncio.to_thread(database.run, WAITING, ["advisory"])
            await asyncio.to_thread(gateway.kill)
            await writers
        holder.execute("SELECT pg_advisory_unlock(1)")

        gateway.start()
        with gateway.client(session=False, on_approval=None) as admin:
            rows = admin.runs.inspect("w")
            outcomes = {json.loads(row.arguments)["params"][0]: row.outcome for row in rows}
            written = [n for (n,) in database.run("SELECT n FROM writes")]
            assert len(written) == len(set(written))
            assert answered <= set(written) <= outcomes.keys()
            assert {n for n, outcome in outcomes.items() if outcome == "ok"} <= set(written)
            assert (outcomes[1], set(outcomes.values())) == ("started", {"ok", "started"})

            assert admin.tools.call("db_execute", spent).error_code == "APPROVAL_REQUIRED"
            assert admin.tools.call("db_execute", unspent).success
