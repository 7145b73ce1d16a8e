import itertools

import pytest

from tests.support.books import PLUGIN, Books
from toolcrib_worker.testing import LocalGateway

ROLES = {
    "looker": {"allow": ["ledger.look", "relay.*", "narrow.*", "code.*"]},
    "watched": {"allow": "*", "approval": "self", "rules": [{"tools": "code.run", "then": "ask"}]},
}
_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def _books(tmp_path_factory):
    return Books(tmp_path_factory.mktemp("books"))


@pytest.fixture
def books(_books):
    _books.clear()
    return _books


@pytest.fixture(scope="package")
def gateway(_books):
    _books.toolkits[1]["config"] = {"max_seconds": 1, "max_memory_mib": 32, "max_output_chars": 100}
    config = {"toolkits": _books.toolkits, "roles": ROLES}
    with LocalGateway(plugins=[PLUGIN], config=config) as started:
        yield started


@pytest.fixture
def user(gateway, books):
    """Makes a client for a new user, who approves nothing unless told how."""
    clients = []

    def make(role="admin", **options):
        key = gateway.add_user(f"user{next(_numbers)}", role)
        clients.append(gateway.client(key, **{"on_approval": None} | options))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def crib(user):
    return user()
