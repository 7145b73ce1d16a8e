"""One HTTP exchange with a source's upstream: credentials, redirects, retries and the cap."""

import asyncio
import contextlib
import email.message
import email.utils
import re
import time
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from toolcrib_worker import Context, SetupContext, TextEncoding, ToolError, detect_encoding
from toolcrib_worker.toolkits.sources._credentials import Credentials, RequestAuth
from toolcrib_worker.toolkits.sources._reading import read_up_to
from toolcrib_worker.toolkits.sources._settings import SourceSettings

_UNPRINTABLE = re.compile(r"[^ -~\xa0-\ud7ff]")

MAX_REDIRECTS = 5
MAX_RETRIES = 2
MAX_RETRY_WAIT_SECONDS = 10
CONNECT_SECONDS = 10
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)

_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2)
"""Many servers close an idle connection after five seconds, maybe just as a write is sent on it."""

_HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "toolcrib"}
_HARMLESS_HEADERS = {*_HEADERS, "accept-language", "range"}
"""What follows a redirect to another host."""


@dataclass
class Reply:
    """What an upstream answered. No header, however malformed, keeps it from being read."""

    url: httpx2.URL
    """What answered, after any redirects."""
    status: int
    headers: httpx2.Headers
    body: bytes
    truncated: bool
    auth: RequestAuth
    """What the request carried. Pass an error's text through its `scrub`."""

    @property
    def charset(self) -> str:
        return self._parameter("content-type", "charset")

    @property
    def filename(self) -> str:
        named = self._parameter("content-disposition", "filename")
        return named or self._parameter("content-type", "name")

    @cached_property
    def encoding(self) -> TextEncoding | None:
        """Servers mislabel UTF-8, so the charset counts where the bytes leave a doubt.

        A failure's reason is too short for a guess, so it is read as browsers would read it. Data
        that should be UTF-8 is read as nothing else.
        """
        found = detect_encoding(self.body)
        if found is None or found.guessed:
            is_json = "json" in self.headers.get("content-type", "").lower()
            usual = "cp1252" if found and self.status >= 400 else "utf-8" if is_json else ""
            declared = self.charset or usual
            with contextlib.suppress(ValueError):
                return TextEncoding(TextEncoding.named(declared).name)
        return found

    def text(self) -> str | None:
        """None if the body is not text in its `encoding`."""
        with contextlib.suppress(UnicodeError):
            if self.encoding:
                return self.encoding.decode(self.body, final=not self.truncated)
        return None

    def _parameter(self, header: str, name: str) -> str:
        about = email.message.Message()
        about[header] = _UNPRINTABLE.sub("", self.headers.get(header, ""))
        try:
            return email.utils.collapse_rfc2231_value(about.get_param(name, "", header)).strip()
        except (TypeError, ValueError):  # What the library raises for a malformed `name*=`.
            return ""


@contextlib.asynccontextmanager
async def open_upstream(setup: SetupContext[Any]) -> AsyncIterator["Upstream"]:
    # One worker may serve many callers, so a cookie that one is given must not reach the next.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    timeout = httpx2.Timeout(setup.config.timeout_seconds, connect=CONNECT_SECONDS)
    options = {"cookies": no_cookies, "timeout": timeout, "limits": _LIMITS}
    async with setup.network.http_client(**options) as client:
        yield Upstream(setup.config, client)


def keep_to(setup: SetupContext[Any], urls: Iterable[str]) -> None:
    """Close the network but for these, the token endpoint, and what the settings add."""
    needed = [str(httpx2.URL(url)) for url in [*urls, setup.config.auth.token_url] if url]
    setup.network.restrict([*needed, *(setup.config.network or ())], setting="network")


class Upstream:
    def __init__(self, settings: SourceSettings, client: httpx2.AsyncClient) -> None:
        self.client = client
        self.credentials = Credentials(settings, client)
        self._settings = settings

    async def send(
        self,
        ctx: Context | None,
        request: httpx2.Request,
        *,
        safe: bool,
        signed: bool = True,
        max_bytes: int | None = None,
    ) -> Reply:
        """Any status is a reply. Raises `ToolError` if none comes.

        Only a `safe` request, which changes nothing, is sent again once it may have taken effect.
        """
        seconds, host = self._settings.timeout_seconds, request.url.netloc.decode()
        exchange = _Exchange(self.client, safe, max_bytes or self._settings.max_response_bytes)
        try:
            async with asyncio.timeout(seconds):
                await request.aread()
                auth = await self.credentials.for_request(ctx) if signed else RequestAuth()
                reply = await exchange.run(request, auth)
                if reply.status == 401 and reply.auth.renewable:
                    fresh = await self.credentials.for_request(ctx, auth.secret)
                    if fresh.secret != auth.secret:
                        reply = await exchange.run(request, fresh)
                return reply
        except NEVER_SENT as error:
            raise ToolError(cannot_connect(host, error), retryable=True) from None
        except (TimeoutError, httpx2.TimeoutException):
            code, message = "TIMEOUT", f"{host} did not answer in {seconds:g} s (timeout_seconds)."
        except httpx2.HTTPError as error:
            code = "TOOL_ERROR"
            message = f"The exchange with {host} broke ({type(error).__name__})."
        if unknown := exchange.began and not safe:
            message += " The write may or may not have happened: check before you repeat it."
        raise ToolError(message, code=code, retryable=True, outcome_unknown=unknown)


class _Exchange:
    def __init__(self, client: httpx2.AsyncClient, safe: bool, max_bytes: int) -> None:
        self._client = client
        self._safe = safe
        self._max_bytes = max_bytes
        self.began = False

    async def run(self, request: httpx2.Request, auth: RequestAuth) -> Reply:
        redirects = retries = 0
        while True:
            may_retry = self._safe and retries < MAX_RETRIES
            try:
                reply = await self._once(request, auth)
            except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
                if not may_retry:  # Else most likely a kept connection that the server had closed.
                    raise
                retries += 1
                continue
            if may_retry and (wait := _retry_after(reply)) is not None:
                retries += 1
                await asyncio.sleep(wait)
            elif redirects < MAX_REDIRECTS and (moved := self._redirected(request, reply)):
                redirects += 1
                auth = auth if same_origin(request.url, moved.url) else RequestAuth()
                request = moved
            else:
                return reply

    async def _once(self, request: httpx2.Request, auth: RequestAuth) -> Reply:
        headers = httpx2.Headers(_HEADERS)
        headers.update(request.headers)
        sent = httpx2.Request(request.method, request.url, headers=headers, content=request.content)
        auth.apply(sent)
        self.began = True
        response = await self._client.send(sent, stream=True)
        async with contextlib.aclosing(response):
            body = await read_up_to(response.aiter_bytes(), self._max_bytes)
        truncated = len(body) > self._max_bytes
        kept = bytes(body[: self._max_bytes])
        return Reply(request.url, response.status_code, response.headers, kept, truncated, auth)

    def _redirected(self, request: httpx2.Request, reply: Reply) -> httpx2.Request | None:
        """A write follows only a redirect that keeps its method, its body and its host."""
        if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
            return None
        try:
            url = request.url.join(reply.headers["location"])
        except httpx2.InvalidURL:
            return None
        home, plain = same_origin(request.url, url), self._safe and not request.content
        if url.scheme not in ("http", "https") or not (plain or (home and reply.status >= 307)):
            return None
        headers = [
            (name, value)
            for name, value in request.headers.raw
            if name.lower() != b"host" and (home or name.decode().lower() in _HARMLESS_HEADERS)
        ]
        return httpx2.Request(request.method, url, headers=headers, content=request.content)


def cannot_connect(host: str, error: Exception) -> str:
    cause = str(error) or type(error).__name__
    return f"Cannot connect to {host}: {cause}. Check the address, or try again later."


def same_origin(given: httpx2.URL, other: httpx2.URL) -> bool:
    """Whether credentials for `given` may go to `other`. A move from HTTP to HTTPS counts."""
    schemes = (given.scheme, other.scheme)
    upgrade = schemes == ("http", "https") and given.port is None
    return (given.host, given.port) == (other.host, other.port) and (
        upgrade or given.scheme == other.scheme
    )


def _retry_after(reply: Reply) -> float | None:
    """Seconds to wait, if the upstream asks for a wait that is short enough."""
    text = reply.headers.get("retry-after", "").strip()
    if reply.status not in (429, 503) or not text:
        return None
    try:
        when = None if text.isdecimal() else email.utils.parsedate_to_datetime(text)
        seconds = max(when.timestamp() - time.time(), 0) if when else float(text)
    except (OverflowError, ValueError):
        return None
    return seconds if seconds <= MAX_RETRY_WAIT_SECONDS else None
