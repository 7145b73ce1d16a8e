"""Where the HTTP port is reached, and which web pages may send it requests."""

import re
from urllib.parse import urlsplit

from toolcrib import PermissionDeniedError
from toolcrib._formats.suggest import quote
from toolcrib._protocol.channel import is_local
from toolcrib_server.settings.model import Address

_AUTHORITY = re.compile(r"([\w.-]{1,253}|\[[0-9a-f:.]{2,45}\])(?::\d{1,5})?", re.ASCII)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def _host_in(authority: str) -> str:
    match = _AUTHORITY.fullmatch(authority.lower())
    return match[1] if match else ""


def _is_loopback(host: str) -> bool:
    return host != "unix" and is_local(f"{host}:0")


class Origins:
    def __init__(self, address: Address, public_url: str, scheme: str = "http") -> None:
        self._scheme = scheme
        self._address = address
        self._public_url = public_url.rstrip("/")
        self._local_only = is_local(str(address))
        public = urlsplit(public_url.lower())
        authority = public.netloc.removesuffix(_DEFAULT_PORTS.get(public.scheme, ""))
        self._public_origin = f"{public.scheme}://{authority}" if public_url else None
        self._public_host = _host_in(authority) or None

    def check(self, host: str, origin: str | None) -> None:
        """Refuse a page of another site."""
        self._check_host(host)
        if origin is not None and origin.lower() != self._public_origin:
            scheme, _, authority = origin.lower().partition("://")
            if scheme not in _DEFAULT_PORTS or not _is_loopback(_host_in(authority)):
                raise PermissionDeniedError(
                    f"Pages at {quote(origin)} may not call this gateway. Only those at "
                    "`public_url` and on loopback may."
                )

    def check_own_page(self, host: str, origin: str) -> None:
        """Refuse all but a page that the gateway served, even one on another port of loopback."""
        self._check_host(host)
        if origin.lower() not in (self._public_origin, f"{self._scheme}://{host.lower()}"):
            raise PermissionDeniedError(
                f"A page at {quote(origin)} is not this gateway's console. "
                "Behind a proxy, set `public_url`."
            )

    def _check_host(self, host: str) -> None:
        """Another site can make its own name resolve to loopback."""
        if self._local_only and host != str(self._address):
            name = _host_in(host)
            if name != self._public_host and not _is_loopback(name):
                raise PermissionDeniedError(
                    f"This gateway is not {quote(host)}. Behind a proxy, set `public_url`."
                )

    def base_url(self, host: str) -> str:
        """The gateway's address as a caller who sent this `Host` knows it."""
        authority = host if _host_in(host) else self._address.to_dial()
        return self._public_url or f"{self._scheme}://{authority}"
