"""What differs between SQLite and PostgreSQL."""

import os
import sqlite3
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from toolcrib._errors import StartupError


class Backend(Protocol):
    engine: sa.Engine
    writers: int
    """How many transactions may write at once."""

    def begin(self, connection: sa.Connection, *, durable: bool) -> None:
        """Start a transaction that writes."""


class Sqlite:
    writers = 1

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


def backend_for(url: str, default: Path) -> Backend:
    if url:
        raise StartupError("`store` is not supported. Leave it out to use SQLite.")
    return Sqlite(default)
