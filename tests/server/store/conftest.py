import asyncio

import pytest

from tests.server.store.facts import KEY
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.sealing import Sealer


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request):
    return request.getfixturevalue("database").url if request.param == "postgres" else ""


@pytest.fixture
async def open_store(tmp_path, store_url):
    opened = []

    async def open_store(key=KEY, url=store_url):
        opened.append(store := Store(backend_for(url, tmp_path / "store.db"), Sealer(key)))
        await store.open()
        return store

    yield open_store
    await asyncio.gather(*(store.close() for store in opened))
