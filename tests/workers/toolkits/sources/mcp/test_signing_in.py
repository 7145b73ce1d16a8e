"""MCP's authorization in both directions, against the official SDK's server and client."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.shared.auth import OAuthClientMetadata, OAuthToken

from tests.server.issuer import LocalIssuer
from tests.support.oauth import browse
from tests.support.upstream import Answer
from tests.workers.toolkits.sources.mcp.official import READ, served
from toolcrib import InvalidRequestError
from toolcrib_server.vault.discovery import challenge_parameters
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


class Authority:
    """What the SDK's authorization server keeps. Everybody consents."""

    def __init__(self, url):
        self.url, self.clients, self.codes, self.access, self.refresh = url, {}, {}, {}, {}
        self.mint = lambda grant: secrets.token_hex(16)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code, given = secrets.token_hex(16), params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, expires_at=time.time() + 60, client_id=client.client_id, **given
        )
        return construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state, iss=self.url
        )

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant, scopes=None):
        about = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        access, refresh = self.mint(grant), secrets.token_hex(16)
        self.access[access] = AccessToken(token=access, **about)
        self.refresh[refresh] = RefreshToken(token=refresh, **about)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=600)

    exchange_refresh_token = exchange_authorization_code


@contextlib.contextmanager
def hosted():
    listener = socket.create_server(("127.0.0.1", 0))
    base = f"http://127.0.0.1:{listener.getsockname()[1]}"
    settings = AuthSettings(
        issuer_url=base,
        resource_server_url=f"{base}/mcp",
        required_scopes=["notes"],
        validate_token_resource=True,
        client_registration_options={"enabled": True, "default_scopes": ["notes"]},
    )
    authority = Authority(str(settings.issuer_url))
    server = MCPServer(
        "hosted", auth_server_provider=authority, auth=settings, log_level="CRITICAL"
    )

    @server.tool(annotations=READ)
    def audience() -> str:
        return get_access_token().resource

    with served(server.streamable_http_app(), listener) as url:
        yield authority, url


@pytest.fixture
def cli_key(new_key):
    return new_key()


def test_a_hosted_server_needs_no_provider(gateway, cli, cli_key):
    with hosted() as (authority, url), gateway.client(cli_key, session=False) as crib:
        added = cli("sources", "add", "mcp", "notes", url, "--scope", "user")
        assert (added.code, "toolcrib connect" in added.err) == (0, True), added.err
        assert crib.tools.call("notes.load_tools").error_code == "NOT_CONNECTED"

        def consent():
            return browse(crib.connections.start("notes").url).headers["location"]

        assert "does not come from" in browse(consent().replace("iss=http", "iss=xttp")).text
        assert browse(consent()).status_code == 200
        assert [(c.provider, c.status, c.scopes) for c in crib.connections.list()] == [
            ("notes", "connected", ["notes"])
        ]
        assert crib.tools.call("notes.load_tools").data == ["audience"]
        authority.access.clear()  # It must be refreshed.
        assert crib.tools.call("notes.audience").data == {"result": url}

        with hosted() as (_, other):
            crib.toolkits.configure("mcp", {"url": other, "auth": {"type": "oauth"}}, name="notes")
            assert crib.tools.call("notes.load_tools").error_code == "NOT_CONNECTED"
        assert crib.connections.disconnect("notes").removed


@pytest.mark.parametrize(
    ("resource", "server", "fault"),
    [
        ({"resource": "https://other.invalid/mcp"}, {}, "for another server"),
        ({}, {"issuer": "https://other.invalid"}, "another issuer"),
        ({}, {"code_challenge_methods_supported": []}, "PKCE"),
        ({}, {"registration_endpoint": "http://other.invalid/"}, "must be an https"),
        ({}, {}, "auth.client_id"),
    ],
)
def test_metadata_that_could_misdirect_a_token_is_refused(crib, upstream, resource, server, fault):
    documents = {
        "/.well-known/oauth-protected-resource": {"resource": upstream.url} | resource,
        "/.well-known/openid-configuration": {
            "issuer": upstream.url,
            "code_challenge_methods_supported": ["S256"],
        }
        | server,
    }
    upstream.default = lambda r: Answer(
        200 if r.target in documents else 401, documents.get(r.target)
    )
    settings = {"url": f"{upstream.url}/mcp", "auth": {"type": "oauth"}}
    assert crib.toolkits.configure("mcp", settings, name="odd", scope="user").status == "ok"
    with pytest.raises(InvalidRequestError, match=fault):
        crib.connections.start("odd")


def test_only_an_admin_may_send_the_gateway_to_a_server(gateway, new_key):
    with gateway.client(new_key("agent")) as agent:
        settings = {"url": "https://other.invalid/mcp", "auth": {"type": "OAuth"}}
        assert "Only an admin" in agent.toolkits.configure("mcp", settings, name="odd").message


@given(
    st.dictionaries(st.from_regex(r"[a-z_]{1,9}", fullmatch=True), st.text(" a=,/:", max_size=9))
)
def test_a_challenges_parameters_are_read_back(parameters):
    header = "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parameters.items())
    assert challenge_parameters(header) == parameters


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def test_the_official_client_signs_in_to_the_gateway():
    with hosted() as (authority, _), LocalIssuer() as keys:
        authority.mint = lambda grant: keys.token(iss=authority.url, aud=grant.resource)
        oidc = {"issuer": authority.url, "audience": "other", "scopes": ["notes"]}
        answer = {}

        async def open_browser(url):
            answer.update(parse_qsl(urlsplit(browse(url).headers["location"]).query))

        async def come_back():
            return AuthorizationCodeResult(**answer)

        with LocalGateway(config={"oidc": oidc | {"jwks_url": f"{keys.url}/keys"}}) as gateway:
            url = f"{gateway.http_url}/mcp"
            about = OAuthClientMetadata(redirect_uris=["http://127.0.0.1:1/back"])
            auth = OAuthClientProvider(url, about, Memory(), open_browser, come_back)
            async with (
                httpx2.AsyncClient(auth=auth, trust_env=False) as http,
                Client(streamable_http_client(url, http_client=http)) as client,
            ):
                assert (await client.list_tools()).tools
    assert [token.scopes for token in authority.access.values()] == [["notes"]]


def test_an_editors_user_can_be_connected_to_a_server_whose_url_picks_a_project(tmp_path):
    with hosted() as (_, url), LocalGateway() as own:
        (file := tmp_path / "mcp.json").write_text(
            json.dumps({"servers": {"notes": {"url": f"{url}?project=a"}}})
        )
        command = [sys.executable, "-m", "toolcrib"]
        env = {k: v for k, v in os.environ.items() if not k.startswith("TOOLCRIB_")}
        run = partial(
            subprocess.run,
            capture_output=True,
            text=True,
            env=env | {"TOOLCRIB_DATA_DIR": str(own.data_dir)},
        )
        advice = "connect notes --user mcp-writer"
        assert advice in run([*command, "sources", "import", str(file), "--yes"]).stderr
        link = run([*command, *advice.split(), "--no-wait"]).stdout.strip()
        with own.client((own.data_dir / "mcp-writer.key").read_text().strip()) as editor:
            assert advice in editor.tools.call("notes.load_tools").error
            httpx2.get(link, follow_redirects=True)
            assert editor.tools.call("notes.load_tools").error is None
