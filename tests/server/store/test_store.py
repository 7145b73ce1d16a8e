import asyncio
import threading

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from tests.server.store.facts import KEY, get, put
from toolcrib._protocol.errors import StartupError
from toolcrib_server.store import migrations, tables
from toolcrib_server.store.cache import Cache
from toolcrib_server.store.sealing import Sealer, SealError, new_secret_key


@pytest.mark.parametrize("new", [True, False])
async def test_the_migrations_build_the_declared_tables(open_store, monkeypatch, new):
    if not new:
        upgrade = migrations.upgrade
        monkeypatch.setattr(migrations, "upgrade", lambda c: (upgrade(c, "0001"), upgrade(c)))
    store = await open_store()
    differences = await store.read(
        lambda connection: compare_metadata(MigrationContext.configure(connection), tables.metadata)
    )
    assert differences == []


async def test_a_store_from_a_newer_release_is_refused_untouched(open_store):
    store = await open_store()
    await store.write(lambda t: t.execute(sa.text("UPDATE alembic_version SET version_num='9999'")))
    with pytest.raises(StartupError, match="format 9999"):
        await open_store()
    assert await store.read(lambda c: c.scalar(sa.text("SELECT * FROM alembic_version"))) == "9999"


async def test_a_store_sealed_with_another_key_is_refused(open_store):
    await open_store()
    with pytest.raises(StartupError, match="another key"):
        await open_store(new_secret_key())


async def test_a_failed_transaction_leaves_nothing(open_store):
    store = await open_store()

    def fail(transaction):
        put(b"half")(transaction)
        raise KeyError

    with pytest.raises(KeyError):
        await store.write(fail)
    assert await store.read(get) is None


async def test_a_value_read_before_a_change_is_not_cached_after_it(open_store):
    store = await open_store()
    await store.write(put(b"old"))
    was_read, go_on = threading.Event(), threading.Event()

    def slow_get(connection, name):
        value = get(connection, name)
        was_read.set()
        go_on.wait(30)
        return value

    cache = Cache(store, "fact", slow_get)
    early = asyncio.create_task(cache.get("n"))
    await asyncio.to_thread(was_read.wait)
    await store.write(put(b"new"))
    go_on.set()
    assert (await early, await cache.get("n")) == (b"old", b"new")


@given(st.binary(), st.text(), st.integers(0))
def test_a_sealed_value_opens_only_whole_and_in_its_place(value, place, at):
    sealer = Sealer(KEY)
    sealed = sealer.seal(value, place)
    assert sealer.open(sealed, place) == value
    damaged = bytearray(sealed)
    damaged[at % len(sealed)] ^= 1
    for wrong in ((bytes(damaged), place), (sealed, place + "x"), (sealed[:10], place)):
        with pytest.raises(SealError):
            sealer.open(*wrong)


def test_a_malformed_key_says_how_to_make_one():
    with pytest.raises(StartupError, match="openssl rand"):
        Sealer("too short")
