"""One gateway for the tests of approvals, the audit log and replay.

Its operator has the ledger toolkit as `bank`, so that all users share one worker.
"""

import itertools
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from toolcrib import Client
from toolcrib_worker.testing import LocalGateway

LEDGER = Path(__file__).parent / "plugins" / "ledger.py"
BANK_CODE = "the-banks-own-code"
CONFIG = {
    "toolkits": [
        {"toolkit": "ledger", "name": "bank", "config": {"branch": "main", "code": BANK_CODE}}
    ],
    "roles": {
        "owner": {"allow": "*", "approval": "self"},
        "lead": {"allow": "*", "approve": "bank.wipe"},
        "trusted": {"allow": "*", "preapprove": "bank.wipe"},
        "hurried": {"allow": "*", "rate_limit": "1/day"},
    },
    "limits": {"pending_approvals": 10},
}
_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def overseen():
    with LocalGateway(plugins=[LEDGER], config=CONFIG) as started:
        yield started


@pytest.fixture(scope="session")
def overseer(overseen):
    """Its admin."""
    with overseen.client(session=False) as client:
        yield client


@pytest.fixture
def member(overseen, overseer):
    with members_of(overseen, overseer, "agent") as make:
        yield make


@contextmanager
def members_of(gateway, admin, usual_role):
    """Makes a user, and gives an open client that also has their `name` and `key`."""

    def make(role=usual_role, shell=Client, **options):
        name = f"{role}{next(_numbers)}"
        key = admin.admin.add_user(name, role)
        client = clients.enter_context(shell(gateway.address, key, **options))
        client.name, client.key = name, key
        return client

    with ExitStack() as clients:
        yield make


@pytest.fixture
def tagged():
    """Arguments that no other test uses."""
    return {"tag": uuid.uuid4().hex}


@pytest.fixture
def times_run(overseer, tagged):
    """How often a tool of `bank` has really run with `tagged`."""
    return lambda: overseer.tools.call("bank.times", tagged).raise_for_error().data
