"""Several stores on one PostgreSQL database, as replicas have."""

import asyncio
from dataclasses import replace

import pytest

from tests.server.store.facts import get, put
from tests.support.proxy import Proxy
from tests.support.waiting import eventually_async
from toolcrib import UnavailableError
from toolcrib._protocol.errors import StartupError
from toolcrib_server.store.cache import Cache


@pytest.fixture
def store_url(database):
    return database.url


async def test_replicas_that_start_together_read_each_others_writes_at_once(open_store, database):
    stores = await asyncio.gather(open_store(), open_store(), open_store())
    caches = [Cache(store, "fact", get) for store in stores]
    for junk in ("", "7", "{}", "[" * 5000):
        database.run("SELECT pg_notify('toolcrib', %s)", [junk])
    for number in range(30):
        await stores[number % 3].write(put(b"%d" % number), durable=False)
        # Before any await, so that nothing but the write's own wait can have told them.
        assert [cache.entries for cache in caches] == [{}] * 3
        assert [await cache.get("n") for cache in caches] == [b"%d" % number] * 3

    def change_much(transaction):
        for number in range(2000):
            transaction.changed("other", str(number))
        put(b"last")(transaction)

    await stores[0].write(change_much)
    assert await caches[1].get("n") == b"last"


async def test_writers_take_turns(open_store):
    stores = await asyncio.gather(open_store(), open_store())

    def add_one(transaction):
        put(b"%d" % (int(get(transaction.connection) or 0) + 1))(transaction)

    await asyncio.gather(*(store.write(add_one) for store in stores * 20))
    assert await stores[0].read(get) == b"40"


async def test_a_replica_that_is_cut_off_serves_nothing_stale_and_heals(open_store, database):
    with Proxy(f"{database.host}:{database.port}") as proxy:
        far = await open_store(url=replace(database, host="127.0.0.1", port=proxy.port).url)
        near, cache = await open_store(), Cache(far, "fact", get)
        await near.write(put(b"old"))
        assert await cache.get("n") == b"old"

        proxy.swallowing = True
        await near.write(put(b"new"))
        with pytest.raises(UnavailableError, match="cut off"):
            await cache.get("n")

        proxy.cut()
        proxy.swallowing = False
        await eventually_async(lambda: not far.changes.cut_off)
        assert await cache.get("n") == b"new"
        await far.write(put(b"newer"))


async def test_a_database_that_cannot_hold_all_text_is_refused(open_store, postgres_server):
    with (
        postgres_server.new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0") as latin,
        pytest.raises(StartupError, match="ENCODING 'UTF8'"),
    ):
        await open_store(url=latin.url)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://a:marker-77@127.0.0.1/c",
        "postgresql://a:marker-77%zz@127.0.0.1/c",
        "postgresql://a:b@marker-77@127.0.0.1/c",
        "postgresql://localhost:marker-77/b@127.0.0.1/c",
    ],
)
async def test_a_malformed_url_is_not_echoed(open_store, url):
    with pytest.raises(StartupError, match="must be like") as caught:
        await open_store(url=url)
    assert "marker-77" not in str(caught.value)
