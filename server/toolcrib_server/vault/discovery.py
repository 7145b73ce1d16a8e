"""Finding an MCP server's authorization server and registering there, as MCP's authorization says.

The server's metadata (RFC 9728) names the issuer, whose own (RFC 8414) names the endpoints.
"""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import orjson

from toolcrib._formats.jsonrpc import member, text_at
from toolcrib._protocol.names import is_scope
from toolcrib_server import outbound
from toolcrib_server.catalog.sign_in import SignIn
from toolcrib_server.settings.urls import check_endpoint
from toolcrib_server.vault.grants import Client, is_token
from toolcrib_server.vault.provider import REQUEST_SECONDS, ProviderError, describe_error

_RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_OAUTH_METADATA = "/.well-known/oauth-authorization-server"
_OPENID_METADATA = "/.well-known/openid-configuration"
_PARAMETER = re.compile(r'(?<![\w-])([\w-]+) *= *(?:"([^"]*)"|([^\s,"]+))')
_PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def client_metadata(redirect_uri: str, method: str = "none") -> dict[str, Any]:
    """What the gateway says of itself to an authorization server."""
    return {
        "client_name": "Toolcrib",
        "application_type": "web" if redirect_uri.startswith("https:") else "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    }


def challenge_parameters(header: str) -> dict[str, str]:
    return {
        name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(header[:8192])
    }


async def discover(
    source: SignIn, redirect_uri: str, document_url: str
) -> tuple[Client, list[str]]:
    """The client to sign in with, and the scopes to ask for. Raises `ProviderError`."""
    finder = _Finder(source.url)
    accept = {"Accept": "application/json, text/event-stream"}
    refusal = await finder.send("POST", source.url, json=_PING, headers=accept)
    challenge = challenge_parameters(refusal.challenge)
    resource = await finder.resource_metadata(challenge.get("resource_metadata", ""))
    # A server of the revision 2025-03-26 has no metadata, and is its own issuer.
    issuer = next(iter(_texts(resource, "authorization_servers")), _origin(source.url))
    server = await finder.server_metadata(issuer)
    methods = _texts(server, "token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    registered: Any = {"client_id": source.client_id, "client_secret": source.client_secret}
    if not source.client_id:
        registered = await finder.register(server, methods, redirect_uri, document_url)
    method = text_at(registered, "token_endpoint_auth_method")
    client = Client(
        server_url=source.url,
        resource=text_at(resource, "resource") or source.url.partition("?")[0],
        issuer=server["issuer"],
        names_issuer=server.get("authorization_response_iss_parameter_supported") is True,
        authorize_url=finder.checked(text_at(server, "authorization_endpoint")),
        token_url=finder.checked(text_at(server, "token_endpoint")),
        revoke_url=(revoke := text_at(server, "revocation_endpoint")) and finder.checked(revoke),
        id=registered["client_id"],
        secret=text_at(registered, "client_secret"),
        takes_basic="client_secret_basic" in ([method] if method else methods),
    )
    scopes = (
        source.scopes or challenge.get("scope", "").split() or _texts(resource, "scopes_supported")
    )
    if scopes and "offline_access" in _texts(server, "scopes_supported"):
        scopes = [*scopes, "offline_access"]
    return client, sorted(set(filter(is_scope, scopes)))


class _Finder:
    def __init__(self, server_url: str) -> None:
        self._server_url = server_url

    def checked(self, url: str) -> str:
        """Only a server on this machine may send the gateway to plain HTTP there."""
        try:
            if urlsplit(check_endpoint(url)).scheme not in (
                "https",
                urlsplit(self._server_url).scheme,
            ):
                raise ValueError("must be an https:// URL")
        except ValueError as error:
            raise ProviderError(f'the address "{url[:200]}" {error}') from None
        return url

    async def send(self, method: str, url: str, **options: Any) -> outbound.Reply:
        try:
            return await outbound.request(method, self.checked(url), REQUEST_SECONDS, **options)
        except outbound.HttpError as error:
            raise ProviderError(f"at {urlsplit(url).netloc}, {error}") from None

    async def resource_metadata(self, named: str) -> dict[str, Any]:
        origin, path = _origin(self._server_url), _path(self._server_url)
        usual = [origin + _RESOURCE_METADATA + path, origin + _RESOURCE_METADATA]
        found = await self._first([named, *usual], "resource")
        if found and not _is_within(self._server_url, found["resource"]):
            # Or it could have the user fetch it a token for another server.
            raise ProviderError(f'its metadata is for another server, "{found["resource"][:200]}"')
        return found

    async def server_metadata(self, issuer: str) -> dict[str, Any]:
        origin, path = _origin(self.checked(issuer)), _path(issuer)
        places = [_OAUTH_METADATA + path, _OPENID_METADATA + path, path + _OPENID_METADATA]
        found = await self._first((origin + place for place in places), "issuer")
        if not found:
            raise ProviderError(f"{issuer} publishes no OAuth metadata")
        if found["issuer"].rstrip("/") != issuer.rstrip("/"):
            raise ProviderError(f"the metadata of {issuer} is that of another issuer")
        if "S256" not in _texts(found, "code_challenge_methods_supported"):
            raise ProviderError(f"{issuer} does not offer PKCE")
        return found

    async def register(
        self, server: dict[str, Any], methods: list[str], redirect_uri: str, document_url: str
    ) -> Any:
        # A metadata document comes second, since the server may be unable to reach this gateway.
        if url := text_at(server, "registration_endpoint"):
            known = ("none", "client_secret_post", "client_secret_basic")
            method = next((each for each in known if each in methods), "none")
            reply = await self.send("POST", url, json=client_metadata(redirect_uri, method))
            registered = _object(reply)
            if reply.status in (200, 201) and is_token(registered.get("client_id")):
                return {"token_endpoint_auth_method": method} | registered
            said = describe_error(registered) or f"HTTP {reply.status}"
            cause = f'it refused to register the gateway, with "{said}"'
        elif server.get("client_id_metadata_document_supported") and document_url.startswith(
            "https:"
        ):
            return {"client_id": document_url}
        else:
            cause = "it registers no clients"
        raise ProviderError(
            f"{cause}. Register an app there with the redirect URI {redirect_uri}, and give the "
            "source its `auth.client_id`"
        )

    async def _first(self, urls: Iterable[str], key: str) -> dict[str, Any]:
        for url in filter(None, dict.fromkeys(urls)):
            reply = await self.send("GET", url, headers={"Accept": "application/json"})
            if reply.status == 200 and text_at(found := _object(reply), key):
                return found
        return {}


def _object(reply: outbound.Reply) -> dict[str, Any]:
    try:
        found = orjson.loads(reply.body)
    except orjson.JSONDecodeError:
        return {}
    return found if isinstance(found, dict) else {}


def _texts(document: Any, key: str) -> list[str]:
    found = member(document, key)
    return [item for item in found if isinstance(item, str)] if isinstance(found, list) else []


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}".lower()


def _path(url: str) -> str:
    return urlsplit(url).path.rstrip("/")


def _is_within(url: str, resource: str) -> bool:
    try:
        return _origin(url) == _origin(resource) and f"{_path(url)}/".startswith(
            f"{_path(resource)}/"
        )
    except ValueError:
        return False
