"""A server that speaks Streamable HTTP."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass

import httpx2

from toolcrib_worker import Context, ToolError, detect_encoding
from toolcrib_worker._formats import Message, member, text_at
from toolcrib_worker.toolkits.sources._credentials import RequestAuth
from toolcrib_worker.toolkits.sources._mcp._toolkit import McpSettings
from toolcrib_worker.toolkits.sources._mcp._transport import (
    MAX_MESSAGE_BYTES,
    NotTaken,
    Receive,
    Refused,
    Stale,
    Unanswered,
    Unauthorized,
    Unreachable,
    read_messages,
    too_large,
)
from toolcrib_worker.toolkits.sources._reading import read_json, read_up_to
from toolcrib_worker.toolkits.sources._upstream import (
    CONNECT_SECONDS,
    MAX_REDIRECTS,
    NEVER_SENT,
    Upstream,
    cannot_connect,
    same_origin,
)

_SESSION = "mcp-session-id"
_HEADERS = {
    "accept": "application/json, text/event-stream",
    "accept-encoding": "identity",
    "user-agent": "toolcrib",
}
_TIMEOUT = httpx2.Timeout(None, connect=CONNECT_SECONDS)
_FORGOTTEN = re.compile(r"session|not initiali[sz]ed|protocol version", re.IGNORECASE)
"""Many servers answer 400 for a session that they do not know, and not 404 as they should."""

_SCOPE = re.compile(r'\bscope="([^"]{1,500})"')
_MAX_REFUSAL_BYTES = 64 * 1024
_MAX_FRUITLESS_RESUMPTIONS = 3
_LINGER_SECONDS = 0.1
_FAREWELL_SECONDS = 1


class Endpoint:
    """What outlives a session: the address, and the credentials."""

    def __init__(self, settings: McpSettings, upstream: Upstream) -> None:
        self.url = httpx2.URL(settings.filled(settings.url or ""))
        self.host = self.url.netloc.decode()
        self.auth: RequestAuth | None = None
        """The latest. It serves for a user's session between that user's calls."""
        self._upstream = upstream
        self._needs_caller = settings.auth.is_per_user

    async def send(
        self,
        verb: str,
        headers: Mapping[str, str],
        content: bytes | None,
        ctx: Context | None,
        cookies: httpx2.Cookies,
    ) -> httpx2.Response:
        """A response that is still open. Only what was turned away is sent again."""
        client, url = self._upstream.client, self.url
        auth, renewed, redirects = await self._current_auth(ctx), False, 0
        while True:
            request = client.build_request(
                verb, url, headers=headers, content=content, timeout=_TIMEOUT
            )
            cookies.set_cookie_header(request)
            auth.apply(request)
            response = await client.send(request, stream=True)
            cookies.extract_cookies(response)
            if response.status_code == 401 and auth.renewable and not renewed:
                await response.aclose()
                auth, renewed = await self._current_auth(ctx, auth.secret), True
            elif redirects < MAX_REDIRECTS and (moved := self._redirect(url, response)):
                await response.aclose()
                url, redirects = moved, redirects + 1
            else:
                return response

    async def _current_auth(self, ctx: Context | None, rejected: str = "") -> RequestAuth:
        if ctx or not (self._needs_caller and self.auth):
            self.auth = await self._upstream.credentials.for_request(ctx, rejected)
        return self.auth

    def _redirect(self, url: httpx2.URL, response: httpx2.Response) -> httpx2.URL | None:
        with contextlib.suppress(httpx2.InvalidURL, KeyError):
            moved = url.join(response.headers["location"])
            if response.status_code in (307, 308) and same_origin(url, moved):
                return moved
        return None


@dataclass
class _StreamPosition:
    """How far a stream has been read, so that it can be taken up again."""

    event_id: str = ""
    retry_seconds: float = 0.25
    response: Message | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"last-event-id": self.event_id} if self.event_id else {}


class HttpTransport:
    is_remote = True

    def __init__(self, endpoint: Endpoint, receive: Receive) -> None:
        self.revision = ""
        self._endpoint = endpoint
        self._receive = receive
        self._session = ""
        self._cookies = httpx2.Cookies()
        """A balancer's keep a session at the node that has it."""

    async def ask(
        self, request: Message, ctx: Context | None, headers: Mapping[str, str], receive: Receive
    ) -> Message:
        place = _StreamPosition()
        try:
            async with self._open("POST", ctx, headers, request) as response:
                if request.method == "initialize":
                    self._session = _header_safe(response.headers.get(_SESSION, ""))
                await self._read(response, request, place, receive)
        except Unanswered as error:
            if place.response is None and not (place.event_id and error.retryable):
                raise
        return place.response or await self._resume(request, ctx, place)

    async def _resume(
        self, request: Message, ctx: Context | None, place: _StreamPosition
    ) -> Message:
        """A server may close a stream early. Reading on from its last event repeats nothing."""
        fruitless = 0
        while place.event_id and place.response is None and fruitless < _MAX_FRUITLESS_RESUMPTIONS:
            await asyncio.sleep(place.retry_seconds)
            try:
                async with self._open("GET", ctx, place.headers) as response:
                    # Some servers replay other requests' events too, so none is trusted to be ours.
                    await self._read(response, request, place, self._receive)
            except ToolError as error:
                fruitless += 1 if error.retryable else _MAX_FRUITLESS_RESUMPTIONS
        if place.response is None:
            raise Unanswered(f"{self._endpoint.host} sent no MCP response.")
        return place.response

    async def tell(self, message: Message, ctx: Context | None) -> None:
        async with self._open("POST", ctx, {}, message) as response:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await read_up_to(response.aiter_bytes(), _MAX_REFUSAL_BYTES)

    async def listen(self, on_open: Callable[[], None]) -> None:
        async with self._open("GET", None, {}) as response:
            if not _is_stream(response):
                raise NotTaken("The server has no stream of its own.")
            on_open()
            await self._read(response, None, _StreamPosition(), self._receive)

    def explain(self, text: str, *, starting: bool = False) -> str:
        return self.scrub(text)

    def scrub(self, text: str) -> str:
        return auth.scrub(text) if (auth := self._endpoint.auth) else text

    async def close(self) -> None:
        if self._session:
            with contextlib.suppress(ToolError, TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS), self._open("DELETE", None, {}):
                    pass

    @contextlib.asynccontextmanager
    async def _open(
        self,
        verb: str,
        ctx: Context | None,
        extra: Mapping[str, str],
        message: Message | None = None,
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response. Raises `ToolError`."""
        host = self._endpoint.host
        known = {_SESSION: self._session, "mcp-protocol-version": self.revision}
        headers = _HEADERS | {name: value for name, value in known.items() if value} | dict(extra)
        if content := message.encode() if message else None:
            headers["content-type"] = "application/json"
        try:
            response = await self._endpoint.send(verb, headers, content, ctx, self._cookies)
            async with contextlib.aclosing(response):
                if not response.is_success:
                    body = await read_up_to(response.aiter_bytes(), _MAX_REFUSAL_BYTES)
                    raise self._refusal(response, body)
                yield response
        except NEVER_SENT as error:
            raise Unreachable(cannot_connect(host, error), retryable=True) from None
        except httpx2.SSEError:
            raise too_large() from None
        except httpx2.HTTPError as error:  # Its text can quote a header.
            raise Unanswered(f"The exchange with {host} broke ({type(error).__name__}).") from None

    def _refusal(self, response: httpx2.Response, body: bytearray) -> ToolError:
        status = response.status_code
        error = next((member(each.body, "error") for each in read_messages(body)), None)
        said = self.scrub(text_at(error, "message") or _reason_in(body))[:500].removesuffix(".")
        reason = f"{self._endpoint.host} answered HTTP {status}{': ' * bool(said)}{said}."
        if status >= 500 or status in (303, 408, 499):  # A proxy may give up on a running call.
            return Unanswered(reason)
        challenge = response.headers.get("www-authenticate", "")
        if (
            status == 403
            and "insufficient_scope" in challenge
            and (scope := _SCOPE.search(challenge))
        ):
            return Unauthorized(f'{reason} It needs the scopes "{scope[1]}". Connect with those.')
        if status == 403 and said:
            return Unauthorized(reason)
        if status in (401, 403):
            refusal = Unauthorized(f"{reason} Check the settings under `auth`.")
            refusal.offers_oauth = "resource_metadata" in challenge or 'realm="OAuth"' in challenge
            return refusal
        if status == 429:
            return NotTaken(f"{reason} Try again later.", code="RATE_LIMITED", retryable=True)
        forgotten = status == 400 and _FORGOTTEN.search(body.decode(errors="replace"))
        if (self.revision and forgotten) or (self._session and status == 404):
            return Stale(reason)
        if text_at(error, "message"):
            return Refused(error)
        if response.is_redirect:
            return NotTaken(f"{reason} Only a 307 or 308 within the host is followed. Check `url`.")
        if status in (404, 405):
            remedy = "Check `url`: it often ends in /mcp. The older HTTP+SSE is not supported."
            return NotTaken(f"{reason} {remedy}")
        return NotTaken(reason)

    async def _read(
        self,
        response: httpx2.Response,
        request: Message | None,
        place: _StreamPosition,
        receive: Receive,
    ) -> None:
        def take(raw: bytes | bytearray) -> None:
            for message in read_messages(raw):
                # An error has no id if the server did not get as far as reading it.
                if request and not message.method and message.id in (request.id, None):
                    place.response = message
                else:
                    receive(message)

        if not _is_stream(response):
            body = await read_up_to(response.aiter_bytes(), MAX_MESSAGE_BYTES)
            if len(body) > MAX_MESSAGE_BYTES:
                raise too_large()
            take(body)
            place.event_id = ""
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as lingering:
                async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
                    place.event_id = _header_safe(event.id) or place.event_id
                    if event.retry is not None:
                        place.retry_seconds = min(max(event.retry, 50), 30_000) / 1000
                    if event.event == "message" and event.data:
                        take(event.data.encode())
                    if place.response and lingering.when() is None:
                        # Only a connection that was read to its end can be used again.
                        lingering.reschedule(asyncio.get_running_loop().time() + _LINGER_SECONDS)


def _reason_in(body: bytearray) -> str:
    """What a refusal that is not JSON-RPC says, on one line. A web page says nothing."""
    found = detect_encoding(bytes(body))
    text = body.decode(found.name if found else "utf-8", errors="replace").strip("\ufeff \r\n")
    if (value := read_json(text)) is not None:
        places = (
            ("error", "message"),
            ("message",),
            ("error_description",),
            ("detail",),
            ("error",),
        )
        text = next(filter(None, (text_at(value, *place) for place in places)), "")
    return "" if text.startswith("<") else " ".join(text.split())


def _is_stream(response: httpx2.Response) -> bool:
    kind: str = response.headers.get("content-type", "")
    return kind.partition(";")[0].strip().lower() == "text/event-stream"


def _header_safe(text: str) -> str:
    return text.strip() if text.isascii() and text.isprintable() else ""
