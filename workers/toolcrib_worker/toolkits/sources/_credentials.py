"""What a source's `auth` and `headers` add to a request."""

import asyncio
import base64
import math
import re
import time
from dataclasses import dataclass, field
from urllib.parse import quote, quote_plus

import httpx2
from pydantic import SecretStr

from toolcrib_worker import Context, ToolError
from toolcrib_worker.toolkits.sources._reading import read_json, read_up_to
from toolcrib_worker.toolkits.sources._settings import SourceSettings

_EARLY_SECONDS = 30
_MAX_TOKEN_REPLY_BYTES = 256 * 1024
_SHORTEST_SCRUBBED = 6
_TOKEN = re.compile(r"[ -~]+")


@dataclass(repr=False)
class RequestAuth:
    """The credentials for one request."""

    headers: httpx2.Headers = field(default_factory=httpx2.Headers)
    query: dict[str, str] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)
    secret: str = ""
    renewable: bool = False
    """Whether another secret can be had if the upstream refuses this one."""

    def apply(self, request: httpx2.Request) -> None:
        """They replace whatever a caller's arguments put under the same names."""
        cookies = _replaced(_cookies(request.headers), _cookies(self.headers))
        cookies = _replaced(cookies, [f"{name}={value}" for name, value in self.cookies.items()])
        request.headers.update(self.headers)
        if cookies:
            request.headers["cookie"] = "; ".join(cookies)
        if self.query:
            # As text, since parsing and writing the query again would change its escapes.
            own = [f"{quote(k, safe='')}={quote(v, safe='')}" for k, v in self.query.items()]
            pairs = _replaced(request.url.query.decode().split("&"), own)
            request.url = request.url.copy_with(query="&".join(pairs).encode())

    def scrub(self, text: str) -> str:
        """For an error's text: upstreams often quote the key that they refuse."""
        if len(self.secret) < _SHORTEST_SCRUBBED:
            return text
        return text.replace(self.secret, "***").replace(quote(self.secret, safe=""), "***")


def _cookies(headers: httpx2.Headers) -> list[str]:
    return [pair.strip() for pair in headers.get("cookie", "").split(";")]


def _replaced(pairs: list[str], own: list[str]) -> list[str]:
    names = {pair.partition("=")[0] for pair in own}
    kept = [pair for pair in pairs if pair.partition("=")[0] not in names]
    return list(filter(None, [*kept, *own]))


class Credentials:
    def __init__(self, settings: SourceSettings, client: httpx2.AsyncClient) -> None:
        self._auth = settings.auth
        self._headers = {name: _text(value) for name, value in settings.headers.items()}
        self._query = {name: _text(value) for name, value in settings.query.items()}
        self._client = client
        self._fetching = asyncio.Lock()
        self._token, self._stale_at = "", 0.0

    async def for_request(self, ctx: Context | None, rejected: str = "") -> RequestAuth:
        """Outside a call there is no `ctx`, and so no user's token. Raises `ToolError`."""
        auth, applied = self._auth, RequestAuth(httpx2.Headers(self._headers), dict(self._query))
        if auth.type == "basic":
            applied.secret = _basic(auth.username or "", _text(auth.password))
            applied.headers["authorization"] = f"Basic {applied.secret}"
            return applied
        if auth.type == "client_credentials":
            applied.secret, applied.renewable = await self._client_token(rejected), True
        elif auth.is_per_user and ctx:
            applied.secret = await ctx.auth.get_token(auth.provider or "", rejected=rejected)
            applied.renewable = True
        else:
            applied.secret = _text(auth.token or auth.key)
        if applied.secret and auth.place:
            location, name = auth.place
            places = {"query": applied.query, "cookie": applied.cookies}
            places.get(location, applied.headers)[name] = applied.secret
        elif applied.secret:
            applied.headers["authorization"] = f"Bearer {applied.secret}"
        return applied

    async def _client_token(self, rejected: str) -> str:
        async with self._fetching:
            if self._token == rejected or time.monotonic() >= self._stale_at:
                self._token, seconds = await self._fetch_token()
                self._stale_at = time.monotonic() + seconds - min(_EARLY_SECONDS, seconds / 2)
            return self._token

    async def _fetch_token(self) -> tuple[str, float]:
        auth = self._auth
        client_id, secret = auth.client_id or "", _text(auth.client_secret)
        wishes = {"scope": " ".join(auth.scopes or ()), "audience": auth.audience}
        form = {"grant_type": "client_credentials"} | {k: v for k, v in wishes.items() if v}
        # RFC 6749 requires servers to take the header, and yet some take only the form.
        header = {"authorization": f"Basic {_basic(quote_plus(client_id), quote_plus(secret))}"}
        status, reply = await self._post(form, header)
        if status in (400, 401, 403):
            form |= {"client_id": client_id, "client_secret": secret}
            status, reply = await self._post(form, {})
        token = reply.get("access_token")
        if status != 200 or not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            cause = f"HTTP {status} {str(reply.get('error', 'and no token'))[:100]}"
            message = f"The token endpoint answered {cause}. Check the settings under `auth`."
            raise ToolError(message, retryable=status >= 500)
        seconds = str(reply.get("expires_in", "")).partition(".")[0][:10]
        return token, int(seconds) if seconds.isdecimal() else math.inf

    async def _post(
        self, form: dict[str, str], headers: dict[str, str]
    ) -> tuple[int, dict[str, object]]:
        url = self._auth.token_url or ""
        headers = {"accept": "application/json"} | headers
        try:
            async with self._client.stream("POST", url, data=form, headers=headers) as response:
                body = await read_up_to(response.aiter_bytes(), _MAX_TOKEN_REPLY_BYTES)
        except httpx2.HTTPError as error:
            message = f"Cannot reach the token endpoint ({type(error).__name__}). Try again later."
            raise ToolError(message, retryable=True) from None
        reply = read_json(body.decode("utf-8-sig", errors="replace"))
        return response.status_code, reply if isinstance(reply, dict) else {}


def _text(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _basic(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()
