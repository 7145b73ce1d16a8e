"""What differs between SQLite and PostgreSQL."""

import os
import sqlite3
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from toolcrib._errors import StartupError

_WRITERS_LOCK = int.from_bytes(b"toolcrib")
_POSTGRES_DEFAULTS = {
    "application_name": "toolcrib",
    "client_encoding": "UTF8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}


class Backend(Protocol):
    engine: sa.Engine
    conninfo: str
    """For LISTEN. Empty if no other gateway can use the store."""

    def begin(self, connection: sa.Connection, *, durable: bool) -> None:
        """Start a transaction that writes. It is the only one until it ends."""


class Sqlite:
    conninfo = ""

    def __init__(self, path: Path) -> None:
        # SQLite gives its journal files the mode of the database.
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"isolation_level": None, "timeout": 10},
            hide_parameters=True,
        )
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


class Postgres:
    def __init__(self, url: str) -> None:
        # Imported here, since most gateways need neither its time nor its memory.
        import psycopg
        from psycopg.conninfo import conninfo_to_dict, make_conninfo

        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # Its message would quote the password.
            raise StartupError(
                "`store` must be like postgresql://USER:PASSWORD@HOST/DATABASE, with any of "
                "@ / ? % in the password percent-encoded."
            ) from None
        self.conninfo = make_conninfo("", **(_POSTGRES_DEFAULTS | given))
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: psycopg.connect(self.conninfo),
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            hide_parameters=True,
        )

    def begin(self, connection: sa.Connection, *, durable: bool) -> None:
        # Writers take turns, as in SQLite: limits that are counted hold, nothing deadlocks, and
        # audit ids rise in the order of their commits. A replica that freezes loses its turn.
        connection.exec_driver_sql(
            "SET LOCAL idle_in_transaction_session_timeout = '15s';"
            f"{'' if durable else 'SET LOCAL synchronous_commit = off;'}"
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        )


def backend_for(url: str, default: Path) -> Backend:
    """Raises `StartupError`."""
    return Postgres(url.strip()) if url.strip() else Sqlite(default)
