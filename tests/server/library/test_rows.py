"""The library on a store of its own, in SQLite and in PostgreSQL."""

import types

import pytest

from toolcrib import LimitError, Resource
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.library import cache as shelves
from toolcrib_server.library import entries
from toolcrib_server.library.library import Library
from toolcrib_server.settings.model import LibraryFolders, Limits
from toolcrib_server.settings.roles import BUILT_IN
from toolcrib_server.store import tables
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.sealing import Sealer, new_secret_key

ANA = Caller("u_ana", "ana", Role("admin", BUILT_IN["admin"]))


@pytest.fixture(params=["sqlite", "postgresql"])
async def store(request, tmp_path):
    url = request.getfixturevalue("database").url if request.param == "postgresql" else ""
    store = Store(backend_for(url, tmp_path / "store.db"), Sealer(new_secret_key()))
    await store.open()
    user = {"id": ANA.id, "name": ANA.name, "role": "admin", "created_at": 0}
    await store.write(lambda transaction: transaction.execute(tables.users.insert(), user))
    yield store
    await store.close()


@pytest.fixture
def sessions(store):
    nothing = types.SimpleNamespace(forget=lambda key: None, put=lambda key, value: None)
    return Sessions(store, types.SimpleNamespace(cache=nothing), Limits())


@pytest.fixture
async def library(store, sessions):
    library = Library(store, sessions, LibraryFolders(), None)
    async with library.running():
        yield library


async def found(library, query):
    return [match.name for match in await library.resources.search(ANA, "", query)]


async def test_a_change_made_elsewhere_is_seen_once_it_is_announced(library, store, sessions):
    other = Library(store, sessions, LibraryFolders(), None)
    await other.resources.add(ANA, "", [Resource("a", "walrus"), Resource("b", "walrus")], None)
    assert sorted(await found(library, "walrus")) == ["a", "b"]
    await other.resources.remove(ANA, "", "a", None)
    await other.resources.add(ANA, "", [Resource("b", "otter")], "operator")
    assert (await found(library, "walrus"), await found(library, "otter")) == ([], ["b"])


async def test_an_idle_shelf_is_dropped_and_read_again(library, monkeypatch):
    await library.resources.add(ANA, "", [Resource("a", "walrus")], None)
    assert await found(library, "walrus") == ["a"]
    monkeypatch.setattr(shelves, "IDLE_SECONDS", -1)
    await library._shelves.sweep()
    assert list(library._shelves._held) == ["resource/operator"]
    assert await found(library, "walrus") == ["a"]


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ENTRIES", 1), ("MAX_BYTES", 15), ("MAX_WORDS", 3)]
)
async def test_a_users_limit_covers_their_sessions_until_those_end(
    library, sessions, monkeypatch, limit, value
):
    monkeypatch.setattr(entries, limit, value)
    session = sessions.draft(ANA, [], isolated=False, idle_seconds=60, record=False, replay="")
    await sessions.open(session, [])
    for _ in range(2):
        await library.resources.add(ANA, session.id, [Resource("a", "walrus")], None)
    with pytest.raises(LimitError, match="One owner may have"):
        await library.resources.add(ANA, "", [Resource("b", "walrus")], None)
    assert await library.resources.list(ANA, "") == []
    await sessions.close(ANA, session.id)
    await library.resources.add(ANA, "", [Resource("b", "walrus")], None)
