"""Deciding which gateway to talk to, and with which key."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from toolcrib._process.local import ADDRESS_FILE, DEFAULT_ADDRESS, KEY_FILE, default_data_dir
from toolcrib._process.tls import SCHEME, Tls, with_defaults
from toolcrib._protocol.errors import AuthenticationError, InvalidRequestError, UnavailableError

_DEFAULT_HOST, _, _DEFAULT_PORT = DEFAULT_ADDRESS.rpartition(":")
_HOST_AND_PORT = re.compile(
    r"(?:(?:grpc|http)(?P<tls>s)?://)?"
    r"(?P<host>\[[0-9a-f:.]+\]|[a-z0-9_.-]+)?(?::(?P<port>[0-9]{1,5}))?/?"
)
_KEY = re.compile(r"[!-~]{1,6000}")
"""What gRPC metadata can carry. It may hold 8 KiB in all."""

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


@dataclass(frozen=True)
class Endpoint:
    address: str
    key: str = field(repr=False)


def parse_address(text: str, source: str = "The address") -> str:
    """`HOST:PORT`, `https://HOST:PORT` or `unix:PATH`.

    An error leaves the text out, as it may be a misplaced key.
    """
    text = text.strip()
    scheme, _, path = text.partition(":")
    if scheme in ("unix", "unix-abstract") and path and path.isprintable():
        return text
    match = _HOST_AND_PORT.fullmatch(text.lower())
    host = (match and match["host"]) or ""
    # A bare word would be looked up in DNS, which is no place for a key given in the wrong order.
    is_host = re.search(r"[.\[]|^localhost$", host)
    if match and (match["port"] or is_host or (host and match["tls"])):
        port = int(match["port"] or (443 if match["tls"] else _DEFAULT_PORT))
        if 0 < port < 65536:
            return f"{SCHEME if match['tls'] else ''}{host or _DEFAULT_HOST}:{port}"
    raise InvalidRequestError(
        f"{source} is not a gateway's. Write HOST:PORT, such as {DEFAULT_ADDRESS}, "
        "https://HOST:PORT or unix:PATH."
    )


def _checked_key(key: str, source: str) -> str:
    if _KEY.fullmatch(key):
        return key
    if not key:
        fault = "is empty"
    elif any(character.isspace() for character in key):
        fault = "has a space or a line break in it"
    elif not (key.isascii() and key.isprintable()):
        fault = "has a character that is not printable ASCII"
    else:
        fault = "is too long"
    raise AuthenticationError(f"{source} {fault}. Copy the key again, with nothing around it.")


def key_from_environment() -> str | None:
    key = os.environ.get("TOOLCRIB_KEY")
    return None if key is None else _checked_key(key, "TOOLCRIB_KEY")


class Locator:
    """What the arguments and the environment say. Only `locate` reads files."""

    def __init__(
        self,
        address: str | None,
        key: str | None,
        data_dir: str | os.PathLike[str] | None,
        tls: Tls | None = None,
    ) -> None:
        self._data_dir = default_data_dir() if data_dir is None else Path(data_dir).expanduser()
        self._address = None
        if address is not None:
            self._address = parse_address(address)
        elif data_dir is None and (url := os.environ.get("TOOLCRIB_URL")):
            self._address = parse_address(url, "The address in TOOLCRIB_URL")
        if tls is not None and not (self._address or "").startswith(SCHEME):
            raise InvalidRequestError("`tls` needs an address that starts with https://.")
        self.tls = with_defaults(tls)
        # An empty key is an error: taking it for none would quietly make its holder the admin.
        self._key = key_from_environment() if key is None else _checked_key(key, "The key")

    def locate(self) -> Endpoint:
        if self._key is not None:
            return Endpoint(self._address or self._local_address() or DEFAULT_ADDRESS, self._key)
        local = self._local_address()
        if self._address and not (local and _names(self._address, local)):
            raise AuthenticationError(
                f"There is no key for the gateway at {self._address}. Set TOOLCRIB_KEY to one."
            )
        if not local:
            raise UnavailableError(
                f"No gateway is serving from {self._data_dir}. Start one with `toolcrib serve`,"
                " or set TOOLCRIB_URL and TOOLCRIB_KEY."
            )
        path = self._data_dir / KEY_FILE
        if not (key := _read(path)):
            raise AuthenticationError(f"Cannot read a key from {path}. Set TOOLCRIB_KEY to one.")
        # To the recorded address, not the one given: `localhost` may also lead to another listener.
        return Endpoint(local, _checked_key(key, f"The key in {path}"))

    def _local_address(self) -> str | None:
        path = self._data_dir / ADDRESS_FILE
        if not (text := _read(path)):
            return None
        address = parse_address(text, f"The address in {path}")
        host, _, port = address.rpartition(":")
        return f"{_LOOPBACK_FOR[host]}:{port}" if host in _LOOPBACK_FOR else address


def _names(given: str, local: str) -> bool:
    host, _, port = local.rpartition(":")
    on_loopback = host in ("127.0.0.1", "[::1]", "localhost")
    return given == local or (on_loopback and given == f"localhost:{port}")


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace").strip()
    except OSError:
        return ""
