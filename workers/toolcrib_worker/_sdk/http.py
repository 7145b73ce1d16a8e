"""An HTTP client that connects only to the addresses that it is handed.

The check is made where the socket is opened, so it covers redirects, and the `Host` header, the
certificate's check and the reuse of connections still go by the name.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import httpcore2
import httpx2

Resolve = Callable[[str, int], Awaitable[list[str]]]

_OTHER_ROUTES = ("mounts", "proxy", "transport")
_LIMITS = httpx2.Limits(max_connections=100, max_keepalive_connections=20)


def new_client(resolve: Resolve | None, options: dict[str, Any]) -> httpx2.AsyncClient:
    # Also where nothing is guarded, so that an author finds out before their users do.
    if name := next((name for name in _OTHER_ROUTES if name in options), None):
        raise TypeError(f"http_client takes no `{name}`, which would bypass the check of hosts.")
    return httpx2.AsyncClient(**options, transport=resolve and _Transport(resolve, options))


class _Transport(httpx2.AsyncHTTPTransport):
    def __init__(self, resolve: Resolve, options: dict[str, Any]) -> None:
        # httpx2 has no option for a backend. Its own __init__ is left out, so that if it ever keeps
        # its pool under another name, requests fail rather than go unchecked.
        limits = options.get("limits", _LIMITS)
        tls = {name: options[name] for name in ("verify", "cert", "trust_env") if name in options}
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=httpx2.create_ssl_context(**tls),
            max_connections=limits.max_connections,
            max_keepalive_connections=limits.max_keepalive_connections,
            keepalive_expiry=limits.keepalive_expiry,
            http1=options.get("http1", True),
            http2=options.get("http2", False),
            network_backend=_Backend(resolve),
        )


class _Backend(httpcore2.AsyncNetworkBackend):
    def __init__(self, resolve: Resolve) -> None:
        self._resolve = resolve
        self._sockets = httpcore2.AnyIOBackend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore2.SOCKET_OPTION] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        """The look-up, and each address in turn, may take `timeout`."""
        try:
            async with asyncio.timeout(timeout):
                *earlier, last = await self._resolve(host, port)
        except TimeoutError:
            raise httpcore2.ConnectTimeout(f"Looking up {host} took too long") from None
        except OSError as error:
            raise httpcore2.ConnectError(str(error)) from error
        options = (port, timeout, local_address, socket_options)
        for address in earlier:
            try:
                return await self._sockets.connect_tcp(address, *options)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await self._sockets.connect_tcp(last, *options)
