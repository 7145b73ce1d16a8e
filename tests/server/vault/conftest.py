"""One gateway with providers stands in for the shared one in this folder."""

import pytest

from tests.server.vault.hubs import HUB, naming
from tests.support.oauth import PUBLIC_CLIENT_ID, LocalOAuth
from toolcrib_worker.testing import LocalGateway


@pytest.fixture(scope="session")
def oauth_server():
    with LocalOAuth() as server:
        yield server


@pytest.fixture
def oauth(oauth_server):
    oauth_server.reset()
    yield oauth_server
    oauth_server.may_answer.set()


@pytest.fixture(scope="session")
def gateway(oauth_server):
    provider = oauth_server.provider
    config = {
        "providers": {
            "forge": provider(scopes=["profile"], authorize_params={"offline": True}),
            "posting": provider(client_auth="post"),
            "public": provider(client_id=PUBLIC_CLIENT_ID, client_secret=None),
            "lasting": provider(revoke_url=None),
            "keyed": {"kind": "api_key"},
            "lenient": {"kind": "api_key", "user_settings": ["hub", "source"]},
            "narrow": {"kind": "api_key", "configurations": ["listed"]},
        },
        "toolkits": [
            {"toolkit": "hub", "name": "ours", "config": {"base_url": "https://ours.invalid"}},
            {"toolkit": "source", "name": "api", "config": naming("forge")},
            {"toolkit": "source", "name": "listed", "config": naming("narrow")},
            {"toolkit": "source", "name": "open", "config": {"auth": {"type": "none"}}},
        ],
        "roles": {"backend": {"act_as": "agent"}},
    }
    with LocalGateway(plugins=[HUB], config=config) as started:
        yield started


@pytest.fixture(scope="session")
def user_keys(gateway):
    """The tests share these users, and so their workers."""
    roles = {"ana": "agent", "bo": "agent", "root": "admin", "app": "backend"}
    return {name: gateway.add_user(name, role) for name, role in roles.items()}


def _user(name):
    @pytest.fixture(name=name)
    def client(gateway, user_keys, oauth):
        with gateway.client(user_keys[name]) as crib:
            yield crib
            oauth.reset()
            for each in crib.connections.list():
                if each.status != "not_connected":
                    crib.connections.disconnect(each.provider)

    return client


ana, bo, root, app = map(_user, ["ana", "bo", "root", "app"])
