"""Where to connect and with what: settings as libpq keywords, and nothing from the surroundings."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from psycopg import pq

from toolcrib_worker import ConfigError, Network
from toolcrib_worker.toolkits.postgres._settings import URL_SETTINGS, PostgresConfig
from toolcrib_worker.toolkits.postgres._url import parse_url
from toolcrib_worker.toolkits.postgres._wire import Wire, open_wire
from toolcrib_worker.toolkits.sql._connecting import (
    CONNECT_SECONDS,
    authority_of,
    default_ssl_mode,
    first_to_connect,
    is_socket,
    refuse_sockets,
    with_port,
)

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


@dataclass(frozen=True)
class Target:
    hosts: list[str]
    keywords: dict[str, str] = field(repr=False)
    connect_seconds: float
    """Seconds to wait for each address."""
    network: Network
    port: int
    service_hosts: str
    """Where the url's `service` leads, if it has one."""
    schemas: list[str]
    """The search path that the url asks for, if any."""

    async def connect(self) -> Wire:
        """Try each address of each host that the role may reach.

        libpq is handed the address, so it looks nothing up, and it sends a request to cancel to the
        peer of the connection that it is for.
        """

        async def connect(host: str, address: str) -> Wire:
            return await open_wire(self._keywords_for(host, address), self.connect_seconds)

        return await first_to_connect("PostgreSQL", self.hosts, self._resolve, connect)

    async def _resolve(self, host: str) -> list[str]:
        if "hostaddr" in self.keywords or not host or is_socket(host):
            return [self.keywords.get("hostaddr", "")]  # `_check_rights` refuses all three.
        return await self.network.resolve(host, self.port)

    def _keywords_for(self, host: str, address: str) -> dict[str, str]:
        keywords = self.keywords | {"host": host, "hostaddr": address}
        has_authority = keywords["sslrootcert"] != _NO_FILE
        hosts = address or host or self.service_hosts
        keywords.setdefault("sslmode", default_ssl_mode(hosts, has_authority=has_authority))
        if keywords["sslmode"] == "verify-full" and not has_authority:
            # The OpenSSL in psycopg's wheel does not know where this system keeps its authorities.
            keywords["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
        return {key: value for key, value in keywords.items() if value}


@contextmanager
def target_for(config: PostgresConfig, *, trusted: bool, network: Network) -> Iterator[Target]:
    """Check the settings against their owner's rights. Holds the CA certificate's file."""
    hosts = config.host.split(",")
    from_url = parse_url(config.url.get_secret_value()) if config.url else {}
    schemas = [name.strip().strip('"') for name in from_url.pop("schema", "").split(",") if name]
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
    seconds = _connect_seconds(keywords.pop("connect_timeout", ""))
    with ExitStack() as files:
        if authority := _authority_file(config, trusted, files) or service.get("sslrootcert"):
            keywords["sslrootcert"] = authority
        service_hosts = service.get("host", "")
        places = keywords.get("hostaddr") or config.host or service_hosts
        ports = keywords.get("port") or (service or _read_service("")).get("port", "")
        network.restrict(_place(at, port) for at in places.split(",") for port in ports.split(","))
        port = int(ports) if ports.isdecimal() else config.port
        yield Target(hosts, keywords, seconds, network, port, service_hosts, schemas)


def _place(host: str, port: str) -> str:
    if not host:
        return "/"  # Only libpq knows the folder of its default socket.
    return f"{host}/.s.PGSQL.{port}" if is_socket(host) else with_port(host, port)


def _check_rights(hosts: list[str], from_url: dict[str, str]) -> None:
    harmless = _OPEN_KEYWORDS | (
        {"gssencmode"} if from_url.get("gssencmode") == "disable" else set()
    )
    if restricted := sorted(from_url.keys() - harmless):
        names = ", ".join(restricted)
        raise ConfigError(f"Only the operator or an admin may set {names} in a url.", field="url")
    refuse_sockets(hosts)


def _forget_environment() -> None:
    # libpq has no way to ignore its variables, and this process serves this configuration alone.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]


def _read_service(name: str) -> dict[str, str]:
    """libpq shows a service's keywords only as the defaults under its variable."""
    os.environ.update({"PGSERVICE": name} if name else {})
    os.environ["PGSSLMODE"] = ""  # Or an unset mode would read as `prefer`.
    try:
        return {o.keyword.decode(): o.val.decode() for o in pq.Conninfo.get_defaults() if o.val}
    finally:
        _forget_environment()


def _connect_seconds(text: str) -> float:
    if text and not (text.isdecimal() and len(text) < 6):
        raise ConfigError("connect_timeout should be a whole number of seconds.", field="url")
    return int(text or 0) or CONNECT_SECONDS


def _authority_file(config: PostgresConfig, trusted: bool, files: ExitStack) -> str:
    if "-----BEGIN" not in (given := authority_of(config, trusted=trusted)):
        return given
    file = files.enter_context(tempfile.NamedTemporaryFile("w", encoding="ascii"))  # noqa: SIM115
    file.write(given)
    file.flush()
    return file.name
