import time

import pytest

from toolcrib import AuthenticationError
from toolcrib_server.access.identities import Identities
from toolcrib_server.access.users import Users
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.doors.console.sign_ins import Halves, SignIns
from toolcrib_server.settings.model import Settings

KEY = "the-admins-own-key"


@pytest.fixture
async def started_with(open_store):
    """The sign-ins of a gateway that starts with some admin key."""
    store = await open_store()

    async def start(key):
        identities = Identities(store, Settings())
        await Users(store, identities, AuditLog(store)).set_admin_key(key)
        return SignIns(store, identities, key)

    return start


async def test_a_link_works_once_on_any_replica(started_with):
    one, other = await started_with(KEY), await started_with(KEY)
    code = await one.new_link_code()
    caller, halves = await other.with_link(code)
    assert caller.name == (await one.authenticate(halves)).name == "admin"
    for replica in (one, other):
        with pytest.raises(AuthenticationError, match="used already"):
            await replica.with_link(code)


async def test_a_token_is_not_a_links_code(started_with):
    sign_ins = await started_with(KEY)
    _, halves = await sign_ins.with_key(KEY)
    with pytest.raises(AuthenticationError):
        await sign_ins.with_link(halves.token)
    with pytest.raises(AuthenticationError):
        await sign_ins.authenticate(Halves(halves.cookie, await sign_ins.new_link_code()))


async def test_a_new_admin_key_ends_the_links_and_sign_ins_of_the_old(started_with):
    old = await started_with(KEY)
    code, (_, halves) = await old.new_link_code(), await old.with_key(KEY)
    new = await started_with(f"{KEY}-replaced")
    for attempt in (new.with_link(code), new.authenticate(halves)):
        with pytest.raises(AuthenticationError):
            await attempt


async def test_a_link_lasts_an_hour_and_a_sign_in_twelve(started_with, monkeypatch):
    sign_ins = await started_with(KEY)
    code, (_, halves), now = (
        await sign_ins.new_link_code(),
        await sign_ins.with_key(KEY),
        time.time(),
    )
    monkeypatch.setattr(time, "time", lambda: now + 3601)
    with pytest.raises(AuthenticationError, match="expired"):
        await sign_ins.with_link(code)
    await sign_ins.authenticate(halves)
    monkeypatch.setattr(time, "time", lambda: now + 12 * 3600 + 1)
    with pytest.raises(AuthenticationError, match="signed out"):
        await sign_ins.authenticate(halves)


async def test_a_users_hundred_and_first_sign_in_ends_their_first(started_with):
    sign_ins = await started_with(KEY)
    first, second, *_ = [(await sign_ins.with_key(KEY))[1] for _ in range(101)]
    await sign_ins.authenticate(second)
    with pytest.raises(AuthenticationError):
        await sign_ins.authenticate(first)
