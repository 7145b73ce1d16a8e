"""From a SQLite file to rows. With a gateway running: python first_rows.py [FILE]

Without a file, it makes a small one.
"""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from toolcrib import Client

SAMPLE = """
CREATE TABLE plants (id INTEGER PRIMARY KEY, name TEXT NOT NULL, height_cm INTEGER);
INSERT INTO plants VALUES (1, 'fern', 40), (2, 'moss', 2), (3, 'birch', NULL);
"""


def look_into(path):
    with Client() as crib:
        reply = crib.toolkits.configure("sqlite", {"path": str(path), "read_only": True})
        if reply.status != "ok":
            sys.exit(reply.message)
        print(crib.tools.call("sqlite.db_schema").raise_for_error().data)
        for table in crib.tools.call("sqlite.db_list_tables", {"limit": 1}).data["tables"]:
            found = crib.tools.call("sqlite.db_query", {"sql": f"SELECT * FROM {table} LIMIT 5"})
            print(*found.raise_for_error().data["rows"], sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(sample := Path(folder, "garden.db"))) as database:
            database.executescript(SAMPLE)
        look_into(Path(sys.argv[1]).absolute() if sys.argv[1:] else sample)
