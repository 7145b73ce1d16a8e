"""Where a worker may connect."""

import asyncio
import contextlib
import ipaddress
import os
import socket
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from toolcrib import ErrorCode
from toolcrib_worker._sandbox.reach import ENTRY, HostList, entry_for
from toolcrib_worker._sdk.errors import ToolError

if TYPE_CHECKING:
    import httpx2

_PORTS = {"http": (80, 443), "https": (443,), "ws": (80, 443), "wss": (443,)}
"""A server on port 80 most often answers with a redirect to 443."""

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_MAX_HOST_CHARS = 300


class Network:
    """A worker's limit on hosts. The sandbox enforces it, whichever library connects.

    Connecting through this class gives a `ToolError` with the code `DENIED` in place of the
    library's own error, and keeps to the limit on a system that has no sandbox.
    """

    def __init__(self, hosts: Iterable[str] = ("*",), *, public: bool = True) -> None:
        self._lists = [HostList.of_role(list(hosts), public=public)]
        self._may_use_proxy = self._lists[0].is_open

    def restrict(self, hosts: Iterable[str], *, setting: str = "") -> None:
        """From now on, reach none but these. It cannot be undone, and never allows more.

        Args:
            hosts: URLs, or entries as under `network` in toolcrib.yaml.
            setting: The setting that adds to them, for a refusal to name.
        """
        given = list(hosts)
        given += self._proxies() if given else []
        remedy = "This configuration reaches only the hosts that its settings name."
        if setting:
            remedy += f" To allow it, add {ENTRY} to its setting `{setting}`."
        entries = dict.fromkeys(entry for each in given for entry in _entries_for(each))
        self._narrow(HostList(list(entries), remedy))

    async def resolve(self, host: str, port: int) -> list[str]:
        """The allowed addresses. Raises `ToolError` if none is, or `OSError` if there are none.

        Connect to one of them. A second look-up would let the name's owner give another answer.
        """
        try:
            addresses = await _look_up(host)
        except OSError:
            if limit := next((e for e in self._lists if not e.allows_look_up([host])), None):
                raise self._refuse(limit, host, port) from None
            raise
        for limit in self._lists:
            if not (addresses := [at for at in addresses if limit.allows([host], at, port)]):
                raise self._refuse(limit, host, port)
        return addresses

    def http_client(self, **options: Any) -> "httpx2.AsyncClient":
        """An `httpx2.AsyncClient` with these options, whose every connection goes by `resolve`.

        So a request, or a redirect, to a host that is not allowed raises `ToolError`. A proxy
        would choose the address, so one is used only for the operator's and admins' settings.
        """
        from toolcrib_worker._sdk import http  # Most workers never load its libraries.

        return http.new_client(None if self._proxies() else self.resolve, options)

    def _declare(self, hosts: list[str]) -> None:
        """Take the values of the settings that are marked as hosts."""
        self.restrict(hosts)

    def _narrow(self, limit: HostList) -> None:
        self._lists.append(limit)

    def _refuse(self, limit: HostList, host: str, port: int) -> ToolError:
        entry = entry_for(host[:_MAX_HOST_CHARS], port)
        self._report(entry)
        return ToolError(limit.refusal(entry), code=ErrorCode.DENIED)

    def _report(self, entry: str) -> None:
        """In a worker, this puts a refusal on record."""

    def _proxies(self) -> list[str]:
        named = [
            url for name, url in os.environ.items() if name.lower() in _PROXY_VARIABLES and url
        ]
        return [u if "://" in u else f"http://{u}" for u in named] if self._may_use_proxy else []


def _entries_for(text: str) -> Iterator[str]:
    if "://" not in text:
        yield text if text.startswith(("/", "@")) else _in_ascii(text.strip())
        return
    with contextlib.suppress(ValueError):  # A URL that cannot be read names no host.
        url = urlsplit(text.strip())
        for port in [url.port] if url.port else _PORTS.get(url.scheme, [None]):
            if url.hostname:
                yield entry_for(_in_ascii(url.hostname), port)


def _in_ascii(host: str) -> str:
    with contextlib.suppress(UnicodeError):
        return host.encode("idna").decode()
    return host


async def _look_up(host: str) -> list[str]:
    with contextlib.suppress(ValueError):
        return [str(ipaddress.ip_address(host))]  # Spares starting a thread.
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise socket.gaierror(socket.EAI_NONAME, "Not a valid host name") from None
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))
