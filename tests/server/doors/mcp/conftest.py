import functools
import uuid
from contextlib import ExitStack, closing

import pytest

from tests.server.doors.mcp.clients import REVISIONS, STUDIO, Wire, connected
from tests.server.issuer import AUDIENCE
from tests.support.plugins import without_built_ins
from toolcrib_worker.testing import LocalGateway

ROLES = {
    "owner": {"allow": "*", "approval": "self"},
    "adder": {"allow": "studio.add"},
    "rationed": {"allow": "*", "rate_limit": "1/hour"},
    "backend": {"allow": "*", "act_as": "owner"},
}


@pytest.fixture(scope="session")
def gateway(issuer):
    """In place of the suite's. The studio is the operator's, so that all users share one worker."""
    config = {
        "roles": ROLES,
        "oidc": {"issuer": issuer.url, "audience": AUDIENCE},
        "toolkits": [{"toolkit": "studio"}],
        "plugins": without_built_ins(but=["resources"]),
    }
    with LocalGateway(plugins=[STUDIO], config=config) as started:
        yield started
    assert "Traceback" not in started.log


@pytest.fixture(scope="session")
def admin(gateway):
    with gateway.client(session=False) as client:
        yield client


@pytest.fixture
def me(user):
    return user("owner")


@pytest.fixture(params=REVISIONS)
def revision(request):
    return request.param


@pytest.fixture
def connect(gateway, me, revision):
    """Opens the official client, once for each revision."""
    return functools.partial(connected, gateway.http_url, revision, key=me.key)


@pytest.fixture
def wire(gateway, me):
    """Makes clients that send exactly what a test says."""
    with ExitStack() as clients:

        def make(revision=REVISIONS[0], *, key=me.key, url=gateway.http_url, **options):
            return clients.enter_context(closing(Wire(url, revision, key, **options)))

        yield make


@pytest.fixture
def tag():
    return uuid.uuid4().hex


@pytest.fixture
def count(admin, tag):
    """How often the studio has run, or seen something happen to, a call with this test's tag."""
    return lambda what="": admin.tools.call("studio.count", {"tag": f"{tag} {what}".strip()}).data
