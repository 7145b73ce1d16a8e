"""What keeps part of its state in memory, when the store goes away and comes back."""

import asyncio
import time
from dataclasses import replace

import pytest
import sqlalchemy as sa

from tests.support.proxy import Proxy
from tests.support.waiting import eventually_async
from toolcrib import SessionExpiredError
from toolcrib_server.access.identities import LOCAL, insert_user
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.audit.rows import Row
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Limits
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_server.tasks import Tasks

pytestmark = pytest.mark.slow


@pytest.fixture
def relay(database):
    with Proxy(f"{database.host}:{database.port}") as proxy:
        yield proxy


@pytest.fixture
def store_url(database, relay):
    return replace(database, host="127.0.0.1", port=relay.port).url


@pytest.fixture
async def store(open_store):
    return await open_store()


@pytest.fixture
async def ana(store):
    user_id = await store.write(lambda transaction: insert_user(transaction, "ana", "agent", LOCAL))
    return Caller(user_id, "ana", Role("agent", RoleSettings()))


@pytest.fixture
def sessions(store):
    return Sessions(store, Scopes(store, Hosts(), Tasks(), 10), Limits())


@pytest.mark.parametrize("with_a_read", [True, False])
@pytest.mark.parametrize("arrives", [True, False])
async def test_a_commit_without_a_reply_stores_each_audit_row_once(
    arrives, with_a_read, store, ana, relay, database
):
    def stored():
        return sorted(database.run("SELECT call_id, outcome FROM audit"))

    def break_the_commit(_):
        if arrives:
            relay.swallowing = True
        else:
            relay.cut()

    def condition(transaction):
        sa.event.listen(transaction.connection, "commit", break_the_commit)

    audit = AuditLog(store)
    read, write = (Row(time.time(), "call", ana, "a.b", run_id="r", call_id=c) for c in "rw")
    if with_a_read:
        audit.add(read)
    beginning = asyncio.create_task(audit.begin(write, condition))
    running = asyncio.create_task(audit.run())
    if arrives:
        await eventually_async(stored)
        relay.cut()
        relay.swallowing = False
    with pytest.raises(Refusal):
        await beginning
    write.outcome = "OVERLOADED"
    audit.add(write)
    audit.close()
    await running

    assert stored() == [("r", "ok")] * with_a_read + [("w", "OVERLOADED")]
    assert database.run("SELECT calls, failures FROM runs") == [(1 + with_a_read, 1)]


async def test_a_long_call_keeps_its_session_alive_after_a_gap(store, sessions, ana, database):
    session = sessions.draft(ana, [], isolated=False, idle_seconds=2, record=False, replay="")
    await sessions.open(session, [])
    session.busy += 1
    store.changes.forget_everything()
    for _ in range(2):
        [(before,)] = database.run("SELECT expires_at FROM sessions")
        await sessions.sweep()
        assert database.run("SELECT expires_at > %s FROM sessions", [before]) == [(True,)]


async def test_an_id_that_postgresql_cannot_hold_is_no_outage(sessions, ana):
    with pytest.raises(SessionExpiredError):
        await sessions.chain(ana, "s_\0")
