"""Where to connect and with what: settings as libpq keywords, and nothing from the surroundings."""

import ipaddress
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from psycopg import pq

from toolcrib_worker import ConfigError, Network, ToolError
from toolcrib_worker.toolkits.sql.postgres._errors import ConnectError
from toolcrib_worker.toolkits.sql.postgres._settings import URL_SETTINGS, PostgresConfig
from toolcrib_worker.toolkits.sql.postgres._url import parse_url
from toolcrib_worker.toolkits.sql.postgres._wire import Wire, open_wire

# A list of what is harmless, so that a keyword which a later libpq adds starts out restricted.
_OPEN_KEYWORDS = {
    *URL_SETTINGS,
    "application_name",
    "channel_binding",
    "client_encoding",
    "connect_timeout",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "options",
    "ssl_max_protocol_version",
    "ssl_min_protocol_version",
    "sslnegotiation",
    "sslsni",
    "target_session_attrs",
    "tcp_user_timeout",
}

# Left unset or empty, each of these keywords means a file in the home directory.
_NO_FILE = "/dev/null/none"
_NO_FILES = dict.fromkeys(["passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl"], _NO_FILE)
_DEFAULTS = {
    "fallback_application_name": "toolcrib",
    "gssencmode": "disable",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Target:
    hosts: list[str]
    keywords: dict[str, str] = field(repr=False)
    patience: float
    """Seconds to wait for each address."""
    network: Network
    port: int
    service_hosts: str
    """Where the url's `service` leads, if it has one."""

    async def connect(self) -> Wire:
        """Try each address of each host that the role may reach.

        libpq is handed the address, so it looks nothing up, and it sends a request to cancel to the
        peer of the connection that it is for.
        """
        failures: list[ToolError] = []
        for host in self.hosts:
            try:
                for address in await self._resolve(host):
                    try:
                        return await open_wire(self._keywords_for(host, address), self.patience)
                    except ConnectError as error:
                        failures.append(error)
            except OSError:
                failures.append(ConnectError(f'the host "{host}" was not found'))
            except ToolError as denial:
                failures.append(denial)
        # What a server said tells more than a refusal at another of the host's addresses.
        raise min(failures, key=lambda failure: "Connection refused" in str(failure))

    async def _resolve(self, host: str) -> list[str]:
        if "hostaddr" in self.keywords or not host or _is_socket(host):
            return [self.keywords.get("hostaddr", "")]  # `_check_rights` refuses all three.
        return await self.network.resolve(host, self.port)

    def _keywords_for(self, host: str, address: str) -> dict[str, str]:
        keywords = self.keywords | {"host": host, "hostaddr": address}
        has_authority = keywords["sslrootcert"] != _NO_FILE
        if "sslmode" not in keywords:
            if not is_local(address or host or self.service_hosts):
                keywords["sslmode"] = "verify-full"
            else:  # Given an authority, `require` checks the certificate against it.
                keywords["sslmode"] = "require" if has_authority else "prefer"
        if keywords["sslmode"] == "verify-full" and not has_authority:
            # The OpenSSL in psycopg's wheel does not know where this system keeps its authorities.
            keywords["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
        return {key: value for key, value in keywords.items() if value}


def is_local(hosts: str) -> bool:
    """Whether each of these, separated by commas, is a Unix socket or on loopback."""

    def one(host: str) -> bool:
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host in ("", "localhost") or _is_socket(host)

    return all(map(one, hosts.split(",")))


@contextmanager
def target_for(config: PostgresConfig, *, trusted: bool, network: Network) -> Iterator[Target]:
    """Check the settings against their owner's rights. Holds the CA certificate's file."""
    hosts = config.host.split(",")
    from_url = parse_url(config.url.get_secret_value()) if config.url else {}
    if "replication" in from_url:
        raise ConfigError("A replication connection runs no SQL. Remove replication.", field="url")
    if not trusted:
        _check_rights(hosts, from_url)
    _forget_environment()

    keywords = _NO_FILES | _DEFAULTS | {k: v for k, v in from_url.items() if k not in URL_SETTINGS}
    keywords |= {
        "dbname": config.database,
        "user": config.username,
        "password": config.password.get_secret_value(),
        "client_encoding": "UTF8",
    }
    if not trusted:
        keywords["require_auth"] = "!gss,!sspi"  # These would present this machine's identity.
    if "port" in config.model_fields_set or not trusted:  # libpq's own default may be another.
        keywords["port"] = str(config.port)
    service = _read_service(from_url["service"]) if "service" in from_url else {}
    if "ssl_mode" in config.model_fields_set or config.ssl_root_cert == "system":
        keywords["sslmode"] = config.ssl_mode
    keywords = {k: service[k] for k in ("sslmode", "hostaddr") if k in service} | keywords
    patience = _patience(keywords.pop("connect_timeout", ""))
    with ExitStack() as files:
        if authority := _authority_file(config, trusted, files) or service.get("sslrootcert"):
            keywords["sslrootcert"] = authority
        yield Target(hosts, keywords, patience, network, config.port, service.get("host", ""))


def _is_socket(host: str) -> bool:
    return host.startswith(("/", "@"))


def _check_rights(hosts: list[str], from_url: dict[str, str]) -> None:
    harmless = _OPEN_KEYWORDS | (
        {"gssencmode"} if from_url.get("gssencmode") == "disable" else set()
    )
    if restricted := sorted(from_url.keys() - harmless):
        names = ", ".join(restricted)
        raise ConfigError(f"Only the operator or an admin may set {names} in a url.", field="url")
    if any(not host or _is_socket(host) for host in hosts):  # No host means the default socket.
        raise ConfigError(
            "Only the operator or an admin may use a Unix socket. Give a host name or an address.",
            field="host",
        )


def _forget_environment() -> None:
    # libpq has no way to ignore its variables, and this process serves this configuration alone.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]


def _read_service(name: str) -> dict[str, str]:
    """libpq shows a service's keywords only as the defaults under its variable."""
    os.environ.update(PGSERVICE=name, PGSSLMODE="")  # Or an unset mode would read as `prefer`.
    try:
        return {o.keyword.decode(): o.val.decode() for o in pq.Conninfo.get_defaults() if o.val}
    finally:
        _forget_environment()


def _patience(text: str) -> float:
    if text and not (text.isdecimal() and len(text) < 6):
        raise ConfigError("connect_timeout should be a whole number of seconds.", field="url")
    return int(text or 0) or _CONNECT_SECONDS


def _authority_file(config: PostgresConfig, trusted: bool, files: ExitStack) -> str | None:
    given = (config.ssl_root_cert or "").lstrip("\ufeff").strip()
    if "-----BEGIN" in given:
        file = files.enter_context(tempfile.NamedTemporaryFile("w", encoding="ascii"))  # noqa: SIM115
        file.write(_checked_pem(given))
        file.flush()
        return file.name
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
    return None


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
