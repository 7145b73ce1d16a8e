from pathlib import Path

import pytest

from tests.client.shells import Driven, background_loop
from tests.server.issuer import AUDIENCE
from tests.support.probing import PROBE
from toolcrib import AsyncClient, Client
from toolcrib_worker.testing import LocalGateway

ROLES = {
    "clerk": {"allow": ["till.*"], "deny": ["till.leak"]},
    "picky": {
        "allow": "*",
        "deny": ["probe.add", "pg.**", "locker.peek", "safe.*", "mine.echo", "nested.d*"],
    },
    "tenant": {"allow": "*", "configure": []},
    "half_cleared": {"allow": "desk.*", "permissions": ["payroll:read"]},
    "cleared": {"allow": "desk.*", "permissions": ["payroll:read", "staff:read"]},
    "slow": {"allow": "*", "rate_limit": "2/day"},
    "local": {"allow": "*", "hosts": ["127.0.0.1", "::1"]},
    "backend": {"allow": "probe.*", "act_as": "customer"},
    "customer": {"allow": "*", "deny": "probe.add", "approval": "self"},
    "reseller": {"act_as": "slow"},
    "powerless": {},
    "chain": {"allow": "*", "act_as": "chain"},
}


@pytest.fixture(scope="session")
def gateway(issuer):
    """In place of the suite's, for its roles, its issuer and the operator's two lockers."""
    config = {
        "roles": ROLES,
        "oidc": {"issuer": issuer.url, "audience": AUDIENCE},
        "toolkits": [
            {"toolkit": "locker", "name": name, "config": {"token": "the-operators-token"}}
            for name in ("till", "safe")
        ],
        "providers": {
            "notes": {"kind": "api_key"},
            "mail": {"client_id": "crib", "authorize_url": issuer.url, "token_url": issuer.url},
        },
        "limits": {"users_per_origin": 20},
    }
    plugins = [PROBE, Path(__file__).parent / "plugins" / "desk.py"]
    with LocalGateway(plugins=plugins, config=config) as started:
        yield started


@pytest.fixture(scope="session")
def admin(gateway):
    with gateway.client(session=False) as client:
        yield client


@pytest.fixture(scope="session")
def loop():
    with background_loop() as running:
        yield running


@pytest.fixture(params=["Client", "AsyncClient"])
def shell(request, loop):
    """Each client class in turn. The second sends its calls on a pipelined stream."""
    if request.param == "Client":
        return Client
    return lambda *arguments, **options: Driven(AsyncClient(*arguments, **options), loop)
