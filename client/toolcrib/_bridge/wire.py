"""Single HTTP exchanges with `/mcp`."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from http import HTTPStatus

import httpx2

from toolcrib._bridge.gateway import Route
from toolcrib._formats.jsonrpc import MAX_BYTES, Malformed, Message, member
from toolcrib._process.tls import remedy_for
from toolcrib._protocol.errors import SessionExpiredError, ToolcribError, UnavailableError
from toolcrib._protocol.limits import MAX_MESSAGE_BYTES, describe_size

Deliver = Callable[[Message], Awaitable[None]]

_IDLE_SECONDS = 2
"""Less than proxies allow, or one could close a connection just as a write is sent on it."""

_CONNECT_SECONDS = 10
_MAX_REFUSAL_BYTES = 64 * 1024
_HINTS = {
    401: "The gateway does not take the key. Check TOOLCRIB_KEY, or restart this server.",
    404: "Check that the URL is a gateway's HTTP address.",
}


class Refused(ToolcribError):
    """A request that got no further than HTTP."""

    def __init__(self, reason: str, status: int = 0, reply: Message | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.reply = reply
        """The gateway's own JSON-RPC error, if it sent one."""


class NotTaken(Refused):
    """It found no gateway or no session, and so it certainly did not run."""


def cut_short(cause: str = "it ended early", hint: str = "") -> UnavailableError:
    return UnavailableError(
        f"The gateway's answer did not arrive ({cause}). The call may have run, so check before "
        f"you repeat a write. {hint}".strip(),
        outcome_unknown=True,
    )


class Wire:
    def __init__(self, *, search: bool, proxied: bool, tls: ssl.SSLContext | None = None) -> None:
        self._query = {"mode": "search"} if search else {}
        self._proxied = proxied
        self._tls = tls
        self._clients: dict[str, httpx2.AsyncClient] = {}
        self._answered = False

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, socket: str) -> httpx2.AsyncClient:
        if socket not in self._clients:
            limits = httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS)
            self._clients[socket] = httpx2.AsyncClient(
                headers={
                    "accept": "application/json, text/event-stream",
                    "accept-encoding": "identity",
                },
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                limits=limits,
                trust_env=self._proxied,
                verify=self._tls or True,
                transport=httpx2.AsyncHTTPTransport(uds=socket, limits=limits) if socket else None,
            )
        return self._clients[socket]

    @contextlib.asynccontextmanager
    async def open(
        self, verb: str, route: Route, headers: Mapping[str, str], message: Message | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response. Raises `Refused` or `UnavailableError`."""
        if message and len(message.encode()) > MAX_MESSAGE_BYTES:
            # The gateway would hang up halfway, which looks like a call that was cut short.
            raise Refused(f"A request may take {describe_size(MAX_MESSAGE_BYTES)}. Send less.")
        headers = {**headers, "authorization": f"Bearer {route.key}"}
        if route.session:
            headers["toolcrib-session"] = route.session
        if message:
            headers["content-type"] = "application/json"
        try:
            async with self._client(route.socket).stream(
                verb,
                route.url,
                params=self._query,
                headers=headers,
                content=message.encode() if message else None,
            ) as response:
                self._answered = True
                if not response.is_success:
                    raise await _refusal(route, response)
                yield response
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            cause = str(error) or "no answer"
            reason = f"Cannot reach the gateway at {route.url}: {cause}."
            raise NotTaken(f"{reason} {remedy_for(cause, route.url)}".strip()) from None
        except httpx2.InvalidURL:
            raise Refused("The gateway's URL is not valid. Check --url or TOOLCRIB_URL.") from None
        except httpx2.HTTPError as error:
            # A listener that wants TLS, or a client certificate, just hangs up on the request.
            hint = "" if self._answered or route.socket else remedy_for("hung up", route.url)
            raise cut_short(type(error).__name__, hint) from None  # Its text can quote a header.


async def read_messages(response: httpx2.Response, deliver: Deliver) -> None:
    """Deliver each message of a response as it arrives. Raises `ToolcribError`."""
    try:
        if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            async for event in httpx2.EventSource(response, max_event_size=MAX_BYTES):
                if event.event == "message" and event.data:
                    await deliver(Message.read(event.data.encode()))
        elif body := await _body(response, MAX_BYTES):
            if len(body) > MAX_BYTES:
                raise cut_short(f"it is larger than {describe_size(MAX_BYTES)}")
            reply = Message.read(body)
            if member(reply.body, "error", "data", "reason") == SessionExpiredError.reason:
                raise NotTaken("The session has ended.", response.status_code, reply)
            await deliver(reply)
    except Malformed:
        raise cut_short("what came is not MCP") from None


async def _body(response: httpx2.Response, limit: int) -> bytes:
    """All of it, or a start that is longer than the limit."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


async def _refusal(route: Route, response: httpx2.Response) -> ToolcribError:
    status, reply = response.status_code, None
    with contextlib.suppress(Malformed):
        reply = Message.read(await _body(response, _MAX_REFUSAL_BYTES))
    if reply and not isinstance(member(reply.body, "error", "message"), str):
        reply = None
    if response.is_server_error and not reply:  # A proxy may have given up on a running call.
        return cut_short(f"HTTP status {status}")
    reason = f"{route.url} answered with HTTP status {status}. {_HINTS.get(status, '')}"
    kind = NotTaken if status == HTTPStatus.NOT_FOUND else Refused
    return kind(reason.strip(), status, reply)
