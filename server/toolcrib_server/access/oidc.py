"""Access tokens from an OpenID Connect issuer."""

import asyncio
import json
import logging
import time
from collections.abc import Collection
from typing import Any, NamedTuple
from urllib.parse import urljoin

import jwt

from toolcrib import AuthenticationError, UnavailableError
from toolcrib_server import outbound
from toolcrib_server.identity.caller import claim
from toolcrib_server.settings.model import Oidc
from toolcrib_server.settings.urls import check_url

log = logging.getLogger(__name__)

_ALGORITHMS = (
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)
"""No shared-secret one: a public key must never serve as the secret."""

_REFRESH_SECONDS = 300
_LEAST_INTERVAL_SECONDS = 5
"""Between fetches, so that tokens with made-up key ids cannot flood the issuer."""

_FETCH_SECONDS = 5
_MAX_REDIRECTS = 5
_CLOCK_SKEW_SECONDS = 30
"""For a token that seems to come from the future. Expiry gets none."""

_MAX_REMEMBERED = 20_000


class Identity(NamedTuple):
    subject: str
    role: str
    expires_at: float
    claims: dict[str, Any]


class Issuer:
    def __init__(self, settings: Oidc, roles: Collection[str]) -> None:
        self.url = settings.issuer
        self.audiences = [settings.audience]
        self._settings = settings
        self._keys: list[dict[str, Any]] | None = None
        self._fetched_at = -float(_REFRESH_SECONDS)
        self._fetching: asyncio.Task[None] | None = None
        self._verified: dict[str, Identity] = {}
        self.replace_roles(roles)

    def replace_roles(self, roles: Collection[str]) -> None:
        self._roles = self._settings.role_map or {name: name for name in roles if name != "admin"}
        self._verified.clear()

    async def identify(self, token: str, *, may_fetch: bool = True) -> Identity:
        """Raises `AuthenticationError`, or `UnavailableError` if the issuer's keys are unknown."""
        if (identity := self._verified.get(token)) is None:
            try:
                identity = self._identity(await self._verify(token, may_fetch))
            except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
                cause = error if isinstance(error, jwt.InvalidTokenError) else "it is malformed"
                raise AuthenticationError(f"The token is not accepted: {cause}.") from None
            if len(self._verified) >= _MAX_REMEMBERED:
                del self._verified[next(iter(self._verified))]
            self._verified[token] = identity
        if identity.expires_at <= time.time():
            raise AuthenticationError("The token has expired. Get a new one.")
        return identity

    async def refresh(self) -> None:
        """So that a key that the issuer has withdrawn stops working."""
        if self._keys is not None:
            await self._fetch(older_than=_REFRESH_SECONDS)

    async def _verify(self, token: str, may_fetch: bool) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if (algorithm := header.get("alg")) not in _ALGORITHMS:
            raise jwt.InvalidTokenError("it is not signed with a public-key algorithm")
        if (key := self._key(header)) is None:
            if may_fetch:
                await self._fetch(older_than=_LEAST_INTERVAL_SECONDS)
            if self._keys is None:
                raise UnavailableError(
                    "The identity provider cannot be reached. Try again shortly."
                )
            if (key := self._key(header)) is None:
                raise jwt.InvalidTokenError("it is not signed with one of the issuer's keys")
        claims: dict[str, Any] = jwt.decode(
            token,
            jwt.PyJWK(key, algorithm).key,
            algorithms=[algorithm],
            audience=self.audiences,
            issuer=self.url,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "sub"]},
        )
        return claims

    def _key(self, header: dict[str, Any]) -> dict[str, Any] | None:
        for key in self._keys or ():
            usable = (
                key.get("use", "sig") == "sig" and key.get("alg", header["alg"]) == header["alg"]
            )
            if usable and header.get("kid") in (None, key.get("kid")):
                return key
        return None

    def _identity(self, claims: dict[str, Any]) -> Identity:
        name = self._settings.role_claim
        value = claim(claims, name)
        offered = value if isinstance(value, list) else [value]
        named = [role for value, role in self._roles.items() if value in offered]
        if len(named) > 1 and not self._settings.role_map:
            raise jwt.InvalidTokenError(
                f'its claim "{name}" names several roles. The operator ranks them in `role_map`'
            )
        if not (role := next(iter(named), self._settings.default_role)):
            raise jwt.InvalidTokenError(f'its claim "{name}" names no role of this gateway')
        if not claims["sub"]:
            raise jwt.InvalidTokenError("its subject is empty")
        return Identity(claims["sub"], role, float(claims["exp"]), claims)

    async def _fetch(self, older_than: float) -> None:
        if self._fetching is None and time.monotonic() - self._fetched_at >= older_than:
            self._fetched_at = time.monotonic()
            self._fetching = asyncio.create_task(self._download())
        if self._fetching:
            # A caller who hangs up must not use up the turn and leave the old keys in place.
            await asyncio.wait([self._fetching])

    async def _download(self) -> None:
        discovery = self.url.rstrip("/") + "/.well-known/openid-configuration"
        try:
            url = self._settings.jwks_url or (await _get(discovery))["jwks_uri"]
            keys = [key for key in (await _get(url))["keys"] if isinstance(key, dict)]
            if keys != self._keys:
                self._keys = keys
                self._verified.clear()
        except (outbound.HttpError, ValueError, LookupError, TypeError) as error:
            log.warning("The keys of %s cannot be fetched: %r", self.url, error)
        finally:
            self._fetching = None


async def _get(url: str) -> Any:
    for _ in range(_MAX_REDIRECTS):
        reply = await outbound.request("GET", check_url(url), _FETCH_SECONDS)
        if reply.status == 200:
            return json.loads(reply.body)
        if not reply.location:
            break
        url = urljoin(url, reply.location)
    raise outbound.HttpError(f"it answered {reply.status}")
