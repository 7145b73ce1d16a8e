"""What connecting to any database server takes: its URL, its certificate and its failures.

No message here quotes a URL: any part of it may be a piece of a password.
"""

import ipaddress
import os
import re
import ssl
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar
from urllib.parse import unquote

from toolcrib_worker import ConfigError, ToolError
from toolcrib_worker.toolkits.sql._settings import ServerAddress

T = TypeVar("T")

CONNECT_SECONDS = 10

_MAX_URL_CHARS = 8192
_NO_TLS = (
    'Turn TLS on at the server or, if you trust the network, set ssl_mode to "disable" '
    "(in a url, sslmode=disable)."
)
_GIVE_AUTHORITY = (
    "Give the certificate of the authority that signed the server's as ssl_root_cert (in a url, "
    "sslrootcert=FILE). To encrypt without checking who answers, give none and set ssl_mode to "
    '"require" (in a url, sslmode=require).'
)
_OTHER_NAME = (
    "Use a name that the certificate holds, or give ssl_root_cert and set ssl_mode to "
    '"verify-ca" (in a url, sslmode=verify-ca).'
)
_ADVICE = [
    ("does not support SSL|SSL is required but", "ssl_mode", _NO_TLS),
    ("does not match host name|certificate is not valid for", "host", _OTHER_NAME),
    ("certificate verify failed|root certificate file", "ssl_root_cert", _GIVE_AUTHORITY),
    ("password|SASL authentication failed", "password", "Check username and password."),
    ('FATAL: database "|Unknown database|to database', "database", "Check database."),
    ("was not found", "host", "Check host."),
    ("Connection refused", "", "Check host and port, and that the server is running."),
]
"""A sign in the cause, the setting at fault, and the remedy."""


class ConnectError(ToolError):
    """No connection could be made, so nothing was sent."""

    def __init__(self, server: str, cause: str) -> None:
        self.server, self.cause = server, cause.rstrip(".")
        self.field, advice = next(
            ((field, text) for sign, field, text in _ADVICE if re.search(sign, cause)), ("", "")
        )
        crowded = "too many" in cause.lower() or "connection slots" in cause
        super().__init__(
            f"Could not connect to {server}: {self.cause}. {advice}".rstrip(),
            code="OVERLOADED" if crowded else "TOOL_ERROR",
            retryable=self.field in ("", "host"),
        )


def setting_at_fault(error: ToolError) -> str:
    if error.code == "DENIED":
        return "host"
    return error.field if isinstance(error, ConnectError) else ""


async def first_to_connect(
    server: str,
    hosts: Sequence[str],
    resolve: Callable[[str], Awaitable[list[str]]],
    connect: Callable[[str, str], Awaitable[T]],
) -> T:
    """Try each address of each host. If all fail, the error gives every cause."""
    failures: list[ToolError] = []
    for host in hosts:
        try:
            for address in await resolve(host):
                try:
                    return await connect(host, address)
                except ConnectError as error:
                    failures.append(error)
        except OSError:
            failures.append(ConnectError(server, f'the host "{host}" was not found'))
        except ToolError as denial:
            failures.append(denial)
    if not any(isinstance(failure, ConnectError) for failure in failures):
        raise failures[0]
    causes = (f.cause if isinstance(f, ConnectError) else str(f) for f in failures)
    raise ConnectError(server, "; ".join(dict.fromkeys(causes)))


def is_socket(host: str) -> bool:
    return host.startswith(("/", "@"))


def with_port(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_local(hosts: str) -> bool:
    """Whether each of these, separated by commas, is a Unix socket or on loopback."""

    def one(host: str) -> bool:
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host in ("", "localhost") or is_socket(host)

    return all(map(one, hosts.split(",")))


def refuse_sockets(hosts: Sequence[str]) -> None:
    if any(not host or is_socket(host) for host in hosts):  # No host means the default socket.
        raise ConfigError(
            "Only the operator or an admin may use a Unix socket. Give a host name or an address.",
            field="host",
        )


def default_ssl_mode(hosts: str, *, has_authority: bool) -> str:
    if not is_local(hosts):
        return "verify-full"
    return "require" if has_authority else "prefer"  # `require` checks against an authority too.


def authority_of(config: ServerAddress, *, trusted: bool) -> str:
    """`ssl_root_cert` as tidy PEM text or a readable file's path. Empty for the system's."""
    given = (config.ssl_root_cert or "").lstrip("\ufeff").strip()
    if "-----BEGIN" in given:
        return _checked_pem(given)
    if given and given != "system":
        if not trusted:
            raise _bad_authority("Only the operator or an admin may name a file. Give PEM text.")
        if not os.access(given, os.R_OK):
            raise _bad_authority("ssl_root_cert is neither PEM text nor a readable file's path.")
        return given
    if config.ssl_mode != "verify-full" and (given or config.ssl_mode == "verify-ca"):
        raise _bad_authority(
            "Anyone can get a certificate from a public authority. Give your own authority's as "
            "ssl_root_cert, or set ssl_mode to verify-full."
        )
    return ""


def _checked_pem(text: str) -> str:
    # In an environment variable, line breaks are often written as \n.
    lines = text.replace("\\n", "\n").encode("ascii", "ignore").decode().splitlines()
    pem = "".join(f"{line.strip()}\n" for line in lines)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except ssl.SSLError:
        raise _bad_authority("ssl_root_cert is not a whole PEM certificate.") from None
    return pem


def _bad_authority(message: str) -> ConfigError:
    return ConfigError(message, field="ssl_root_cert")


def tidy_url(url: str, forms: str) -> str:
    """Without the space and the quotes that come with pasting. `forms` says how to write one."""
    url = url.strip()
    if len(url) > _MAX_URL_CHARS:
        raise bad_url(f"The url is longer than {_MAX_URL_CHARS} characters. {forms}")
    if "\0" in url:
        raise bad_url("The url holds a NUL character. Remove it.")
    return url[1:-1] if len(url) > 1 and url[0] == url[-1] and url[0] in "'\"" else url


def split_credentials(text: str, query: re.Pattern[str]) -> tuple[dict[str, str], str]:
    """Take `user:password@` off, though the password hold `@` or `/`. `query` finds its start."""
    start = query.search(text)
    at = text.rfind("@", 0, start.start() if start else len(text))
    user, _, password = text[: max(at, 0)].partition(":")
    given = {"user": user, "password": password}
    return {key: unescape(value) for key, value in given.items() if value}, text[at + 1 :]


def unescape(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text  # `100%ab` was not escaped at all.


def bad_url(message: str) -> ConfigError:
    return ConfigError(message, field="url")
