"""An OAuth 2.0 server on loopback, built on Authlib.

It has the authorization-code grant with PKCE, refresh, client credentials and revocation. Like a
strict provider, it rotates refresh tokens and ends a grant whose old one is used again.
`GET /me` is an API that takes its access tokens.
"""

import json
import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import httpx2
from authlib.oauth2 import rfc6749
from authlib.oauth2.rfc6749 import grants
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc6750 import BearerTokenGenerator
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7636 import CodeChallenge

from tests.support.upstream import Answer, Upstream

CLIENT_ID = "toolcrib"
CLIENT_SECRET = "the client's:secret+%"
PUBLIC_CLIENT_ID = "toolcrib-public"
_METHODS = ["client_secret_basic", "client_secret_post", "none"]


def browse(url, method="GET", **options):
    """One request, as a browser would send it. It follows no redirect."""
    return httpx2.request(method, url, trust_env=False, verify=False, timeout=30, **options)


@dataclass
class _Client(rfc6749.ClientMixin):
    id: str
    secret: str

    def get_client_id(self):
        return self.id

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, redirect_uri):
        return urlsplit(redirect_uri).hostname == "127.0.0.1"

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return (method == "none") == (not self.secret)

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return bool(self.secret) or grant_type != "client_credentials"


_CLIENTS = {c.id: c for c in [_Client(CLIENT_ID, CLIENT_SECRET), _Client(PUBLIC_CLIENT_ID, "")]}


@dataclass
class _Code(rfc6749.AuthorizationCodeMixin):
    account: str
    redirect_uri: str
    scope: str
    code_challenge: str
    code_challenge_method: str

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope


@dataclass
class Token(rfc6749.TokenMixin):
    account: str
    """Who consented, or the client's id if it asked for itself."""
    client_id: str
    access: str
    refresh: str
    scope: str
    expires_at: float
    revoked: bool = False
    rotated: bool = False

    def check_client(self, client):
        return client.id == self.client_id

    def get_scope(self):
        return self.scope

    def is_revoked(self):
        return self.revoked


class _CodeGrant(grants.AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = _METHODS

    def save_authorization_code(self, code, request):
        given = request.payload.data
        challenge = given["code_challenge"], given.get("code_challenge_method")
        self.server.codes[code] = _Code(
            request.user, given["redirect_uri"], request.scope, *challenge
        )

    def query_authorization_code(self, code, client):
        return self.server.codes.get(code)

    def delete_authorization_code(self, authorization_code):
        del self.server.codes[self.request.form["code"]]

    def authenticate_user(self, authorization_code):
        return authorization_code.account


class _AlwaysPkce(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request):
        return True


class _RefreshGrant(grants.RefreshTokenGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = _METHODS

    @property
    def INCLUDE_NEW_REFRESH_TOKEN(self):
        return self.server.rotates

    def authenticate_refresh_token(self, refresh_token):
        token = next((t for t in self.server.tokens if t.refresh == refresh_token), None)
        if token and token.rotated:
            self.server.revoke(token.account)
        return token if token and not token.revoked else None

    def authenticate_user(self, refresh_token):
        return refresh_token.account

    def revoke_old_credential(self, refresh_token):
        refresh_token.rotated = self.server.rotates


class _ClientGrant(grants.ClientCredentialsGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = _METHODS


class _Revocation(RevocationEndpoint):
    CLIENT_AUTH_METHODS = _METHODS

    def query_token(self, token_string, token_type_hint):
        return next((t for t in self.server.tokens if token_string in (t.access, t.refresh)), None)

    def revoke_token(self, token, request):
        token.revoked = True


class _Request(rfc6749.OAuth2Request):
    args = form = None

    def __init__(self, method, uri, headers, body):
        super().__init__(method, uri, headers=headers)
        self.args, self.form = dict(parse_qsl(urlsplit(uri).query)), dict(parse_qsl(body))
        self.payload = BasicOAuth2Payload(self.args | self.form)


class LocalOAuth(rfc6749.AuthorizationServer):
    def __init__(self):
        super().__init__()
        self.codes = {}
        self._lock = threading.Lock()
        self.may_answer = threading.Event()
        """While it is clear, requests for tokens are counted and then wait."""
        self.reset()
        self.register_grant(_CodeGrant, [_AlwaysPkce()])
        self.register_grant(_RefreshGrant)
        self.register_grant(_ClientGrant)
        self.register_endpoint(_Revocation)
        generator = BearerTokenGenerator(_random, _random, lambda *_: self.lifetime)
        self.register_token_generator("default", generator)

    def reset(self):
        self.tokens = []
        self.requests = Counter()
        """By grant type, and "revoke"."""
        self.lifetime = 3600
        self.rotates = True
        self.failure = None
        """A status and a body to answer with, in place of issuing or revoking a token."""
        self.may_answer.set()

    def __enter__(self):
        self._http = Upstream(self._serve).__enter__()
        self.url = self._http.url
        return self

    def __exit__(self, *exception):
        self.may_answer.set()
        self._http.__exit__()

    def provider(self, **changes):
        """Its entry under `providers` in toolcrib.yaml. A key given as None is left out."""
        urls = {f"{name}_url": f"{self.url}/{name}" for name in ("authorize", "token", "revoke")}
        entry = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET} | urls | changes
        return {name: value for name, value in entry.items() if value is not None}

    def consent(self, link, account):
        """Agree as `account`, or decline if it is None. Returns where the browser is sent."""
        return browse(link, headers={"X-Account": account or ""}).headers["Location"]

    def connect(self, crib, provider, account):
        """The whole flow, for the user of a client."""
        page = browse(self.consent(crib.connections.start(provider).url, account))
        assert page.status_code == 200, page.text

    def account_of(self, access_token):
        """Whose it is, or None unless it is valid."""
        live = (t for t in self.tokens if not t.revoked and time.time() < t.expires_at)
        return next((t.account for t in live if t.access == access_token), None)

    def revoke(self, account):
        """Remove the app from an account."""
        for token in self.tokens:
            token.revoked |= token.account == account

    def _serve(self, sent):
        request = _Request(sent.method, self.url + sent.target, sent.headers, sent.body.decode())
        status, body, headers = self._answer(urlsplit(sent.target).path, request)
        content = body if isinstance(body, str) else json.dumps(body)
        return Answer(status, content.encode(), dict(headers))

    def _answer(self, path, request):
        if path == "/me":
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            account = self.account_of(token)
            return 200 if account else 401, {"account": account}, []
        if path == "/authorize":
            account = request.headers.get("X-Account") or None
            grant = self.get_consent_grant(request, end_user=account)
            return self.create_authorization_response(request, account, grant)
        with self._lock:
            self.requests[request.form.get("grant_type", "revoke")] += 1
        if path == "/token":
            self.may_answer.wait()
        with self._lock:
            if self.failure:
                return *self.failure, []
            if path == "/revoke":
                return self.create_endpoint_response("revocation", request)
            return self.create_token_response(request)

    # What Authlib asks of a framework.

    def query_client(self, client_id):
        return _CLIENTS.get(client_id)

    def save_token(self, token, request):
        client_id, expires_at = request.client.id, time.time() + token.get("expires_in", 1e9)
        parts = token["access_token"], token.get("refresh_token", ""), token.get("scope", "")
        self.tokens.append(Token(request.user or client_id, client_id, *parts, expires_at))

    def create_oauth2_request(self, request):
        return request

    def handle_response(self, status, body, headers):
        return status, body, headers

    def send_signal(self, name, *arguments, **options):
        pass


def _random(**about):
    return secrets.token_urlsafe(24)
