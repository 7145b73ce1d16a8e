import asyncio
import functools
import itertools
import types
from contextlib import ExitStack, closing

import pytest

from tests.server.issuer import LocalIssuer
from tests.server.store.facts import KEY
from tests.support.probing import raw_channel
from toolcrib import Client
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2_grpc
from toolcrib_server.store.database import Store
from toolcrib_server.store.engines import backend_for
from toolcrib_server.store.sealing import Sealer

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def issuer():
    with LocalIssuer() as started:
        yield started


@pytest.fixture
def user(gateway, admin):
    """Makes a user, and gives a client without a session that also has their `name` and `key`.

    It needs the `admin` fixture of a folder that has a gateway of its own.
    """

    def make(role, shell=Client, **options):
        name = f"{role}{next(_numbers)}"
        key = admin.admin.add_user(name, role, **options)
        client = clients.enter_context(closing(shell(gateway.address, key, session=False)))
        client.name, client.key = name, key
        return client

    with ExitStack() as clients:
        yield make


@pytest.fixture
def key(new_key):
    return new_key()


@pytest.fixture
def crib(gateway, key):
    with gateway.client(key) as client:
        yield client


@pytest.fixture
def stub(gateway, key):
    """The generated stub, as the same user as `crib`."""
    with raw_channel(gateway.address) as channel:
        methods = vars(gateway_pb2_grpc.GatewayServiceStub(channel))
        yield types.SimpleNamespace(
            **{name: functools.partial(rpc, metadata=bearer(key)) for name, rpc in methods.items()}
        )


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
