import itertools
import signal
from pathlib import Path

import pytest
import uvloop
from hypothesis import settings

from toolcrib_worker.testing import LocalGateway

pytest_plugins = [
    "tests.support.cli",
    "tests.support.postgres",
    "tests.support.overseen",
    "tests.support.stores",
]

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")

# A shell ignores SIGINT in a background job, and children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

PLUGINS = Path(__file__).parent / "plugins"
_numbers = itertools.count(1)


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(scope="session")
def gateway():
    """One gateway for every test that does not need to stop it or change its settings."""
    with LocalGateway(plugins=sorted(PLUGINS.glob("*.py"))) as shared:
        yield shared


@pytest.fixture
def new_key(gateway):
    """Makes a user, so that tests do not see each other's configurations and workers."""
    return lambda role="admin": gateway.add_user(f"user{next(_numbers)}", role)


@pytest.fixture
def crib(gateway, new_key):
    """An open client for a new admin."""
    with gateway.client(new_key()) as client:
        yield client
