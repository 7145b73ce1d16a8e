"""Which names have resolved to which addresses for one worker.

The host sees the worker's queries and the name server's answers. So a name allows exactly the
addresses that this worker was given, even where each answer differs.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from toolcrib_worker._sandbox.reach import Address, plain

_KEEP_SECONDS = 300
"""At least, since programs keep an address past its time to live."""

_OWN_LOOK_UP_SECONDS = 5
_RELAY_SECONDS = 10
_MAX_ADDRESSES = 4096
_MAX_NAMES = 256
"""For one address."""


class Names:
    def __init__(self, etc: Path = Path("/etc"), port: int = 53) -> None:
        self.port = port
        self._etc = etc
        self._known: dict[Address, dict[str, float]] = {}
        """When each name stops counting."""
        self._lock = threading.Lock()

    def is_server(self, peer: tuple[Any, ...]) -> bool:
        if peer[1] != self.port:
            return False
        servers = [words[0] for words in self._resolver_settings("nameserver")] or ["127.0.0.1"]
        return plain(peer[0]) in _addresses(servers)

    def asked_in(self, query: bytes) -> list[str]:
        """A query's name, without and with a search domain. Empty for what is not a query."""
        message = _parse(query)
        return self._spellings(message) if message else []

    def learn(self, answer: bytes) -> None:
        if message := _parse(answer):
            names = self._spellings(message)
            for records in message.answer:
                found = [record.address for record in records if hasattr(record, "address")]
                self._remember(names, found, max(records.ttl, _KEEP_SECONDS))

    def of(self, address: str) -> list[str]:
        now = time.monotonic()
        with self._lock:
            return [name for name, end in self._known.get(plain(address), {}).items() if end > now]

    def look_up(self, names: Iterable[str]) -> None:
        """For what a worker resolves without a query, or resolved long ago."""
        for words in _lines(self._etc / "hosts"):
            self._remember(words[1:], words[:1], _OWN_LOOK_UP_SECONDS)
        for name in names:
            with contextlib.suppress(OSError, ValueError):
                found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
                self._remember([name], [str(at[0]) for *_, at in found], _OWN_LOOK_UP_SECONDS)

    def relay(
        self,
        listener: socket.socket,
        server: tuple[Any, ...],
        check: Callable[[bytes, tuple[Any, ...]], None],
    ) -> None:
        """Serve one client's queries over TCP, by way of `server`, until `check` raises."""
        listener.settimeout(_RELAY_SECONDS)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            client = stack.enter_context(listener.accept()[0])
            client.settimeout(_RELAY_SECONDS)
            while query := _read_message(client):
                check(query[2:], server)
                with socket.create_connection(server[:2], _RELAY_SECONDS) as upstream:
                    upstream.sendall(query)
                    answer = _read_message(upstream)
                self.learn(answer[2:])
                client.sendall(answer)

    def _spellings(self, message: Any) -> list[str]:
        name = message.question[0].name.to_text(omit_final_dot=True).lower()
        domains = (word for words in self._resolver_settings("search", "domain") for word in words)
        shorter = {name.removesuffix("." + domain.lower().strip(".")) for domain in domains}
        return sorted({name, *shorter}, key=len)

    def _resolver_settings(self, *keywords: str) -> list[list[str]]:
        lines = _lines(self._etc / "resolv.conf")
        return [words[1:] for words in lines if words[0] in keywords]

    def _remember(self, names: Iterable[str], addresses: Iterable[str], seconds: float) -> None:
        end = time.monotonic() + seconds
        with self._lock:
            for address in _addresses(addresses):
                ends = self._known[address] = self._known.pop(address, {})
                for name in names:
                    ends[name] = max(end, ends.pop(name, 0))
                _drop_oldest(ends, _MAX_NAMES)
            _drop_oldest(self._known, _MAX_ADDRESSES)


def _parse(data: bytes) -> Any:
    """A DNS message with one question, or None."""
    import dns.exception  # Many hosts never see a query.
    import dns.message

    with contextlib.suppress(dns.exception.DNSException):
        message = dns.message.from_wire(data)
        return message if len(message.question) == 1 else None
    return None


def _read_message(stream: socket.socket) -> bytes:
    """With the two bytes of its length. Empty at the stream's end."""
    data = b""
    while len(data) < (size := 2 + int.from_bytes(data[:2]) if len(data) >= 2 else 2):
        if not (more := stream.recv(size - len(data))):
            return b""
        data += more
    return data


def _lines(file: Path) -> list[list[str]]:
    """Those with two words or more. The file is read each time, since a VPN rewrites it."""
    try:
        lines = file.read_text(errors="replace").splitlines()
    except OSError:
        return []
    return [words for line in lines if len(words := line.partition("#")[0].split()) > 1]


def _addresses(texts: Iterable[str]) -> list[Address]:
    addresses = []
    for text in texts:
        with contextlib.suppress(ValueError):
            addresses.append(plain(text))
    return addresses


def _drop_oldest(entries: dict[Any, Any], most: int) -> None:
    while len(entries) > most:
        del entries[next(iter(entries))]
