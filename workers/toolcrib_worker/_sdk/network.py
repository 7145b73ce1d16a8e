"""Where a configuration's settings may make its worker connect."""

import asyncio
import contextlib
import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from toolcrib import ErrorCode
from toolcrib._formats.suggest import quote
from toolcrib_worker._sdk.errors import ToolError

if TYPE_CHECKING:
    import httpx2

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_NAME = re.compile(r"[a-z0-9_.-]+")
"""A resolver may stop reading at a NUL or a space, so no other name counts as a listed one."""

_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_TUNNELS = tuple(map(ipaddress.ip_network, ("2001::/23", "2002::/16")))
_SPECIAL = tuple(map(ipaddress.ip_network, ("192.0.0.0/24", "168.63.129.16/32")))
"""Some Python releases take the first for public. The second is a cloud's own service address."""


class Network:
    """A role's limit on hosts. Connect only to the addresses that `resolve` returns.

    Resolving the name again would let its owner answer with another address the second time.
    """

    def __init__(self, hosts: Iterable[str] = ("*",), *, public: bool = True) -> None:
        self._rules = [_split_port(host) for host in hosts]
        self._public = public

    async def resolve(self, host: str, port: int) -> list[str]:
        """The allowed addresses. Raises `ToolError` if none is, or `OSError` if there are none."""
        addresses = await _look_up(host)
        if allowed := [address for address in addresses if self._allows(host, address, port)]:
            return allowed
        kind = "a loopback, private or link-local address" if self._public else "not a listed host"
        raise ToolError(
            f"Your role may not connect to {quote(host)} on port {port}: it is {kind}. "
            "The operator can add it to the role's `hosts` in toolcrib.yaml.",
            code=ErrorCode.DENIED,
        )

    def http_client(self, **options: Any) -> "httpx2.AsyncClient":
        """An `httpx2.AsyncClient` with these options, whose every connection goes by `resolve`.

        So a request, or a redirect, to a host that is not allowed raises `ToolError`. Unless the
        network is unrestricted it uses no proxy, since a proxy would choose the address.
        """
        from toolcrib_worker._sdk import http  # Most workers never load its libraries.

        unrestricted = ("*", None) in self._rules
        return http.new_client(None if unrestricted else self.resolve, options)

    def _allows(self, host: str, address: str, port: int) -> bool:
        """Whether `host`, having resolved to `address`, may be connected to."""
        name, number = host.lower().rstrip("."), _plain(address)
        name = name if _NAME.fullmatch(name) else ""
        listed = any(
            only in (None, port) and _matches(rule, name, number) for rule, only in self._rules
        )
        return listed or (self._public and _is_public(number))


async def _look_up(host: str) -> list[str]:
    with contextlib.suppress(ValueError):
        return [str(ipaddress.ip_address(host))]  # Spares starting a thread.
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise socket.gaierror(socket.EAI_NONAME, "Not a valid host name") from None
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _split_port(rule: str) -> tuple[str, int | None]:
    host, colon, port = rule.lower().rpartition(":")
    if colon and port.isdigit() and (":" not in host or host.startswith("[")):
        return host.strip("[]"), int(port)
    return rule.lower().strip("[]"), None


def _plain(text: str) -> Address:
    """An IPv6 address that only carries an IPv4 one is judged as that."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address) and (
        address.ipv4_mapped or address in _TRANSLATED
    ):
        return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return address


def _matches(rule: str, name: str, address: Address) -> bool:
    try:
        return address in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        return rule in ("*", name) or (rule.startswith("*.") and name.endswith(rule[1:]))


def _is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    special = any(address in network for network in (*_TUNNELS, *_SPECIAL))
    return address.is_global and not address.is_multicast and not special
