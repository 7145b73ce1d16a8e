import itertools

import pytest

from tests.server.pool.by_hand import Host, plugin
from tests.support.probing import PROBE, worker_address
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def tight():
    """A gateway with small limits, which also takes remote hosts, and has no sandbox."""
    limits = {"max_workers": 3, "workers_per_user": 2, "queued_calls": 3, "cancel_grace_seconds": 1}
    config = {
        "plugins": [{"path": PROBE, "max_calls": 4}],
        "limits": limits,
        "worker_listen": "127.0.0.1:0",
        "sandbox": "off",
    }
    with LocalGateway(config=config, env={"TOOLCRIB_HOST_TOKEN": "shared-0123456789"}) as gateway:
        yield gateway


@pytest.fixture
def tight_user(tight):
    """Opens clients for new admins of that gateway."""
    clients = []

    def new():
        clients.append(tight.client(tight.add_user(f"user{next(_numbers)}", "admin")))
        return clients[-1]

    yield new
    for client in clients:
        client.close()


@pytest.fixture(scope="session")
def bare():
    """A gateway with no host of its own."""
    limits = {"cancel_grace_seconds": 0.5, "worker_start_seconds": 3}
    config = {"worker_listen": "127.0.0.1:0", "local_host": False, "limits": limits}
    with LocalGateway(config=config) as gateway:
        yield gateway


@pytest.fixture
def ana(bare):
    """A new admin of that gateway. The host tokens that a test made are revoked after it."""
    with bare.client(bare.add_user(f"ana{next(_numbers)}", "admin"), session=False) as client:
        yield client
        for token in client.admin.host_tokens():
            client.admin.revoke_host_token(token.name)


@pytest.fixture
def host(bare, ana):
    """A host, driven by hand, that offers the toolkit `kit`."""
    token = ana.admin.add_host_token("lab", ["kit"])
    with Host(worker_address(bare), token, plugin()) as attached:
        attached.token = token
        eventually(ana.admin.hosts)
        yield attached
