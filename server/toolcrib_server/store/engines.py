"""What differs between SQLite and PostgreSQL."""

import contextlib
import ipaddress
import os
import socket
import sqlite3
import ssl
import threading
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from toolcrib._protocol.errors import StartupError

_WRITERS_LOCK = int.from_bytes(b"toolcrib")
_POSTGRES_DEFAULTS = {
    "application_name": "toolcrib",
    "client_encoding": "UTF8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
_GIVE_AUTHORITY = (
    "Add sslrootcert=FILE to the URL, with the certificate of the authority that signed the "
    "server's, or sslmode=require to encrypt without checking who answers"
)
_TLS_ADVICE = {
    "certificate verify failed": _GIVE_AUTHORITY,
    "root certificate file": _GIVE_AUTHORITY,
    "does not match host name": "Use a name that the certificate holds, or sslmode=verify-ca",
    "does not support SSL": (
        "Turn TLS on at the server or, if you trust the network, add sslmode=disable to the URL"
    ),
}


class Backend(Protocol):
    engine: sa.Engine
    name: str
    """For messages, so it holds no password."""
    conninfo: str
    """For LISTEN. Empty if no other gateway can use the store."""

    def begin(self, connection: sa.Connection, *, durable: bool) -> None:
        """Start a transaction that writes. It is the only one until it ends."""

    def snapshot(self, connection: sa.Connection) -> None:
        """Start a transaction that reads the store as it is now, and holds up no writer."""

    def last_serial(self, connection: sa.Connection, column: sa.Column[int]) -> int | None:
        """The highest id that was given out, even if its row is gone."""

    def set_last_serial(self, connection: sa.Connection, column: sa.Column[int], last: int) -> None:
        """Give out only higher ids from now on."""

    def sever(self) -> None:
        """Fail every statement that is waiting for a server's answer. From any thread."""


class Sqlite:
    conninfo = ""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # The first with RETURNING.
            raise StartupError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and the store needs 3.35. Use a "
                "Python from conda-forge or uv, or set `store` to a PostgreSQL URL."
            )
        self.name = str(path)
        if not read_only:
            # SQLite gives its journal files the mode of the database.
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        uri = f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rw'}"
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            creator=lambda: sqlite3.connect(
                uri, uri=True, isolation_level=None, timeout=10, check_same_thread=False
            ),
            hide_parameters=True,
        )
        if not read_only:
            sa.event.listen(self.engine, "connect", self._prepare)

    @staticmethod
    def _prepare(connection: sqlite3.Connection, _: Any) -> None:
        for setting in ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {setting}")

    def begin(self, connection: sa.Connection, *, durable: bool) -> None:
        driver = connection.connection.driver_connection
        assert driver is not None
        driver.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def snapshot(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def last_serial(self, connection: sa.Connection, column: sa.Column[int]) -> int | None:
        # Only a table with AUTOINCREMENT has a row there.
        counted = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        last = connection.exec_driver_sql(counted, (column.table.name,)).scalar()
        return last or connection.scalar(sa.select(sa.func.max(column)))

    def set_last_serial(self, connection: sa.Connection, column: sa.Column[int], last: int) -> None:
        name = column.table.name
        connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (name,))
        connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", (name, last))

    def sever(self) -> None:
        """There is no server."""


class Postgres:
    name = "The `store` database"

    def __init__(self, url: str) -> None:
        """Raises `StartupError`."""
        self.conninfo = _conninfo(url.strip())
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            hide_parameters=True,
        )
        # Duplicates, since libpq may close its own at any time and the number be used again.
        self._sockets: dict[object, socket.socket] = {}
        self._sockets_lock = threading.Lock()
        sa.event.listen(self.engine, "close", self._closed)

    def _connect(self) -> Any:
        import psycopg

        connection = psycopg.connect(self.conninfo)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise StartupError(
                f"{self.name} has the encoding {encoding}. Create one with ENCODING 'UTF8'."
            )
        with self._sockets_lock:
            self._sockets[connection] = socket.socket(fileno=os.dup(connection.fileno()))
        return connection

    def _closed(self, connection: object, _: object) -> None:
        with self._sockets_lock:
            if duplicate := self._sockets.pop(connection, None):
                duplicate.close()

    def sever(self) -> None:
        with self._sockets_lock:
            for duplicate in self._sockets.values():
                with contextlib.suppress(OSError):
                    duplicate.shutdown(socket.SHUT_RDWR)

    def begin(self, connection: sa.Connection, *, durable: bool) -> None:
        # Writers take turns, as in SQLite: limits that are counted hold, nothing deadlocks, and
        # audit ids rise in the order of their commits. A replica that freezes loses its turn.
        connection.exec_driver_sql(
            "SET LOCAL idle_in_transaction_session_timeout = '15s';"
            f"{'' if durable else 'SET LOCAL synchronous_commit = off;'}"
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        )

    def snapshot(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def last_serial(self, connection: sa.Connection, column: sa.Column[int]) -> int | None:
        last: int | None = connection.scalar(sa.func.pg_sequence_last_value(_sequence(column)))
        return last

    def set_last_serial(self, connection: sa.Connection, column: sa.Column[int], last: int) -> None:
        connection.scalar(sa.func.setval(_sequence(column), sa.literal(last, sa.BigInteger)))


def _sequence(column: sa.Column[int]) -> sa.ColumnElement[Any]:
    return sa.func.pg_get_serial_sequence(column.table.name, column.name)


def _conninfo(url: str) -> str:
    # Imported here, since most gateways need neither its time nor its memory.
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    malformed = StartupError(
        "`store` must be like postgresql://USER:PASSWORD@HOST/DATABASE, with any of "
        "@ / ? % in the password percent-encoded."
    )
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:  # Its message would quote the password.
        raise malformed from None
    # A bare @ or / spills the password into these, which the errors of connecting quote.
    if any("@" in str(given.get(part, "")) for part in ("host", "port", "dbname")):
        raise malformed
    return make_conninfo("", **(_POSTGRES_DEFAULTS | given | _tls_keywords(given)))


def _tls_keywords(given: dict[str, Any]) -> dict[str, str]:
    """Verify a server beyond loopback, unless the URL or libpq's variables give a mode."""

    def setting(keyword: str) -> str:
        return str(given.get(keyword) or os.environ.get(f"PG{keyword.upper()}", ""))

    keywords = {}
    mode, authority = setting("sslmode"), setting("sslrootcert")
    hosts = (setting("hostaddr") or setting("host")).split(",")
    # A service file may name any host.
    local = all(map(_is_local, hosts)) and not setting("service")
    if not mode and (not local or authority == "system"):
        mode = keywords["sslmode"] = "verify-full"
    if not authority and not _has_own_authorities():
        authority = "" if setting("service") else "system"
    if mode == "verify-full" and authority == "system":
        # The OpenSSL in psycopg's wheel does not know where this system keeps its authorities.
        keywords["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return keywords


def _has_own_authorities() -> bool:
    try:
        return (Path.home() / ".postgresql/root.crt").exists()
    except (OSError, RuntimeError):  # An account may have no home, or one that it cannot read.
        return False


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("", "localhost") or host.startswith(("/", "@"))


def cause_of(error: sa.exc.DBAPIError) -> str:
    """The first line only: the others can quote a row."""
    cause = str(error.orig).partition("\n")[0]
    advice = next((advice for sign, advice in _TLS_ADVICE.items() if sign in cause), "")
    return f"{cause.rstrip('.')}. {advice}" if advice else cause


def backend_for(url: str, default: Path) -> Backend:
    """Raises `StartupError`."""
    return Postgres(url) if url else Sqlite(default)
