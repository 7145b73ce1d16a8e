"""Speaking OAuth 2.0 to one provider: RFC 6749, with PKCE (RFC 7636) and revocation (RFC 7009)."""

import base64
import hashlib
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self
from urllib.parse import parse_qsl, quote, urlencode

import orjson

from toolcrib._formats.jsonrpc import member
from toolcrib_server import outbound
from toolcrib_server.identity.redaction import Redactor
from toolcrib_server.settings.providers import ProviderSettings
from toolcrib_server.vault.grants import Client, Grant, is_token

REQUEST_SECONDS = 20
_MAX_TEXT_CHARS = 300
_EARLY_SECONDS = 60
"""A token is refreshed this long before it expires, or at half of a shorter life."""

_SECRET_FIELDS = ("code", "code_verifier", "refresh_token", "token")
_GRANT_IS_OVER = frozenset(
    {"invalid_grant", "bad_refresh_token", "invalid_refresh_token"}
    | {"interaction_required", "consent_required", "login_required"}
)
"""OAuth's word, two that some providers use in its place, and OpenID's for "ask the user"."""


class ProviderError(Exception):
    """Its message is a clause about the provider: "it answered HTTP 503"."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final
        """The grant is over. Any other failure may pass."""


def describe_error(fields: Mapping[str, Any], redact: Redactor | None = None) -> str:
    """A provider's own words, on one line and of bounded length."""
    text = ": ".join(str(fields[name]) for name in ("error", "error_description") if name in fields)
    text = (redact(text) if redact else text)[:_MAX_TEXT_CHARS]
    return "".join(character if character.isprintable() else " " for character in text)


class Provider:
    def __init__(self, name: str, settings: ProviderSettings, client: Client | None = None) -> None:
        self.name = name
        self.settings = settings
        self.client = client
        """Set if it was discovered."""

    @classmethod
    def of_client(cls, name: str, client: Client) -> Self:
        resource: dict[str, str | bool] = {"resource": client.resource}
        settings = ProviderSettings(
            client_id=client.id,
            client_secret=client.secret,
            client_auth="basic" if client.takes_basic else "post",
            authorize_url=client.authorize_url,
            token_url=client.token_url,
            authorize_params=resource,
            token_params=resource,
        )
        return cls(name, settings.model_copy(update={"revoke_url": client.revoke_url}), client)

    def check_issuer(self, named: str | None) -> None:
        """RFC 9207: a code from another server must not be sent to this one."""
        client = self.client
        if client and (client.names_issuer or named is not None) and named != client.issuer:
            raise ProviderError(f"the answer does not come from {client.issuer}")

    def consent_url(
        self, redirect_uri: str, state: str, verifier: str, scopes: Sequence[str]
    ) -> str:
        settings = self.settings
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query = settings.authorize_params | {
            "response_type": "code",
            "client_id": settings.client_id,
            "redirect_uri": redirect_uri,
            "state": state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        if scopes:
            query[settings.scope_parameter] = settings.scope_separator.join(scopes)
        joint = "&" if "?" in settings.authorize_url else "?"
        return settings.authorize_url + joint + urlencode(query, quote_via=quote)

    async def exchange(
        self, code: str, redirect_uri: str, verifier: str, scopes: list[str]
    ) -> Grant:
        """Raises `ProviderError`."""
        blank = Grant(
            kind="oauth", connected_at=time.time(), asked=scopes, scopes=scopes, client=self.client
        )
        form = {"code": code, "redirect_uri": redirect_uri, "code_verifier": verifier}
        return await self._tokens(blank, form | {"grant_type": "authorization_code"})

    async def refresh(self, grant: Grant) -> Grant:
        """Raises `ProviderError`."""
        form = {"grant_type": "refresh_token", "refresh_token": grant.refresh_token}
        return await self._tokens(grant, form)

    async def revoke(self, grant: Grant) -> None:
        """Raises `ProviderError`."""
        if not (url := self.settings.revoke_url):
            raise ProviderError("it has no `revoke_url`")
        if grant.refresh_token:
            await self._post(
                url, {"token": grant.refresh_token, "token_type_hint": "refresh_token"}
            )
        try:
            await self._post(url, {"token": grant.token, "token_type_hint": "access_token"})
        except ProviderError:
            # Some end it with the refresh token and then refuse it; some cannot revoke one at all.
            if not grant.refresh_token:
                raise

    async def _tokens(self, earlier: Grant, form: dict[str, str]) -> Grant:
        asked_at = time.time()
        reply = await self._post(self.settings.token_url, {**self.settings.token_params, **form})
        if member(reply, "authed_user", "access_token"):  # Slack's outer token is its bot's.
            reply = reply["authed_user"]
        token = reply.get("access_token")
        refresh_token = reply.get("refresh_token") or earlier.refresh_token
        if not is_token(token) or (refresh_token and not is_token(refresh_token)):
            raise ProviderError("its answer held no usable token")
        life, scope = _seconds(reply.get("expires_in")), reply.get("scope")
        return replace(
            earlier,
            token=str(token),
            refresh_token=refresh_token,
            expires_at=asked_at + life if life else None,
            refresh_at=asked_at + max(life / 2, life - _EARLY_SECONDS) if life else None,
            scopes=(isinstance(scope, str) and re.findall(r"[^\s,]+", scope)) or earlier.scopes,
        )

    async def _post(self, url: str, form: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings
        secrets = [settings.client_secret, *(form.get(name, "") for name in _SECRET_FIELDS)]
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
        if settings.client_secret and settings.client_auth == "basic":
            pair = f"{quote(settings.client_id, safe='')}:{quote(settings.client_secret, safe='')}"
            secrets.append(base64.b64encode(pair.encode()).decode())
            headers["Authorization"] = f"Basic {secrets[-1]}"
        else:
            client = {"client_id": settings.client_id, "client_secret": settings.client_secret}
            form = form | {name: value for name, value in client.items() if value}
        status, body = await _send(url, headers, form)
        reply = _fields(body)
        if error := reply.get("error"):  # Some providers send it with the status 200.
            final = status < 500 and status != 429 and str(error) in _GRANT_IS_OVER
            said = describe_error(reply, Redactor(secrets))
            raise ProviderError(f'it answered "{said}"', final=final)
        if not 200 <= status < 300:
            raise ProviderError(f"it answered HTTP {status}")
        return reply


async def _send(url: str, headers: dict[str, str], form: dict[str, Any]) -> tuple[int, bytes]:
    try:
        reply = await outbound.request("POST", url, REQUEST_SECONDS, headers=headers, data=form)
    except outbound.HttpError as error:
        raise ProviderError(str(error)) from None
    return reply.status, reply.body


def _fields(body: bytes) -> dict[str, Any]:
    """JSON, or the form encoding that older providers answer in."""
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError:
        return dict(parse_qsl(body.decode(errors="replace")))
    return parsed if isinstance(parsed, dict) else {}


def _seconds(value: Any) -> float:
    """Zero for a token that is not said to expire."""
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        return 0
    return seconds if 0 < seconds < 1e10 else 0
