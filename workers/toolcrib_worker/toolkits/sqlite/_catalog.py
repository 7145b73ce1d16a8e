"""A SQLite file's tables, from its pragmas."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from toolcrib_worker.toolkits.sql._catalog import Table
from toolcrib_worker.toolkits.sql._errors import ServerError
from toolcrib_worker.toolkits.sql._single_schema import SingleSchemaCatalog
from toolcrib_worker.toolkits.sqlite._session import SqliteSession

_TABLES = """SELECT name, type FROM sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'"""
_COLUMNS = """SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_xinfo(?)
WHERE hidden <> 1"""
_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
_REFERENCES = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
_INDEXES = """SELECT i.name, i."unique", i.origin, coalesce(
    (SELECT sql FROM sqlite_master WHERE type = 'index' AND name = i.name),
    (SELECT '(' || group_concat(name, ', ') || ')' FROM pragma_index_info(i.name)))
FROM pragma_index_list(?) i ORDER BY i.name"""


class SqliteCatalog(SingleSchemaCatalog[SqliteSession]):
    quote_mark = '"'

    def _stored_names(self, session: SqliteSession) -> list[str]:
        return [name for name, _ in session.select(_TABLES)]

    def _details(self, session: SqliteSession, names: Sequence[str]) -> dict[str, Table]:
        return {name: {"kind": kind} for name, kind in session.select(_TABLES)}

    def _describe(self, session: SqliteSession, tables: dict[str, Table]) -> None:
        definitions = dict(map(tuple, session.select("SELECT name, sql FROM sqlite_master")))
        for name, table in tables.items():
            table["definition"] = definitions[name]
            # A view may name what is gone, and a virtual table a module that is not loaded.
            with suppress(ServerError):
                self._describe_one(session, name, table)

    def _describe_one(self, session: SqliteSession, name: str, table: Table) -> None:
        key = table["primary_key"] = _key_of(session, name)
        indexes = session.select(_INDEXES, name)
        # A key without an index is the row's own number, which is never null.
        row_id = key if all(origin != "pk" for _, _, origin, _ in indexes) else []
        table["columns"] = [
            {
                "column_name": column,
                "data_type": kind,
                "is_nullable": "NO" if required or column in row_id else "YES",
                "column_default": default,
            }
            for column, kind, required, default, _ in session.select(_COLUMNS, name)
        ]
        table["indexes"] = [
            {"name": index, "unique": bool(unique), "definition": definition}
            for index, unique, _, definition in indexes
        ]
        for _, rows in groupby(session.select(_REFERENCES, name), lambda row: row[0]):
            _, parents, columns, targets = zip(*rows, strict=True)
            table["foreign_keys"].append(
                {
                    "name": None,
                    "columns": list(columns),
                    "references": self.listed(parents[0]),
                    "referenced_columns": targets if all(targets) else _key_of(session, parents[0]),
                }
            )


def _key_of(session: SqliteSession, table: str) -> list[str]:
    return [column for (column,) in session.select(_KEY, table)]
