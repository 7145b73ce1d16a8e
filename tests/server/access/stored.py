"""What a gateway's store holds of a user."""

import sqlite3
from contextlib import closing


def id_of(gateway, name):
    with closing(sqlite3.connect(gateway.data_dir / "toolcrib.db")) as store:
        return store.execute("SELECT id FROM users WHERE name = ?", [name]).fetchone()[0]


def rows_naming(gateway, user_id):
    """By table. Found by looking in every column, so that a new table needs no change here."""
    with closing(sqlite3.connect(gateway.data_dir / "toolcrib.db")) as store:
        tables = store.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {
            table: rows
            for (table,) in tables
            if (rows := {r for r in store.execute(f'SELECT * FROM "{table}"') if user_id in r})
        }
