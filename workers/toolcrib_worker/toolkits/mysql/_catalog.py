"""The tables of the configured database, from information_schema."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from toolcrib_worker.toolkits.mysql._session import MysqlSession
from toolcrib_worker.toolkits.mysql._wire import literal
from toolcrib_worker.toolkits.sql._catalog import Table
from toolcrib_worker.toolkits.sql._single_schema import SingleSchemaCatalog

_LABEL = re.compile(r"'((?:[^']|'')*)'")


class MysqlCatalog(SingleSchemaCatalog[MysqlSession]):
    quote_mark = "`"

    def _stored_names(self, session: MysqlSession) -> list[str]:
        sql = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()"
        return [name for (name,) in session.wire.select(sql)]

    def _details(self, session: MysqlSession, names: Sequence[str]) -> dict[str, Table]:
        rows = _about(session, names, "tables", "table_type, table_comment, table_rows")
        return {
            name: {"kind": "view"}
            if kind == "VIEW"
            else {"kind": "table", "comment": comment or None, "row_estimate": count and int(count)}
            for name, kind, comment, count in rows
        }

    def _describe(self, session: MysqlSession, tables: dict[str, Table]) -> None:
        wanted = (
            "column_name, column_type, is_nullable, column_default, column_comment, extra,"
            " generation_expression"
        )
        for name, *column in _about(session, tables, "columns", wanted, "ordinal_position"):
            tables[name]["columns"].append(_column(*column))
        for name, definition in _about(session, tables, "views", "view_definition"):
            tables[name]["definition"] = definition or None

        wanted = "index_name, non_unique, column_name"
        rows = _about(session, tables, "statistics", wanted, "index_name, seq_in_index")
        for (name, index, plain), parts in groupby(rows, lambda row: tuple(row[:3])):
            columns = [part[3] or "an expression" for part in parts]
            if index == "PRIMARY":
                tables[name]["primary_key"] = columns
            tables[name]["indexes"].append(
                {"name": index, "unique": plain == "0", "definition": f"({', '.join(columns)})"}
            )

        wanted = (
            "constraint_name, NULLIF(referenced_table_schema, DATABASE()), referenced_table_name,"
            " column_name, referenced_column_name"
        )
        order = "constraint_name, referenced_table_name, ordinal_position"
        rows = _about(session, tables, "key_column_usage", wanted, order)
        for (name, key, schema, parent), parts in groupby(rows, lambda row: tuple(row[:4])):
            if parent:
                *_, columns, targets = map(list, zip(*parts, strict=True))
                tables[name]["foreign_keys"].append(
                    {
                        "name": key,
                        "columns": columns,
                        "references": ".".join(map(self.listed, filter(None, [schema, parent]))),
                        "referenced_columns": targets,
                    }
                )


def _about(
    session: MysqlSession, tables: Iterable[str], view: str, columns: str, order: str = "1"
) -> Iterator[list[Any]]:
    """Rows that start with a table's name. The server may match names in any case."""
    names = set(tables)
    rows = session.wire.select(
        f"SELECT table_name, {columns} FROM information_schema.{view}"
        f" WHERE table_schema = DATABASE() AND table_name IN ({','.join(map(literal, names))})"
        f" ORDER BY table_name, {order}"
    )
    return (row for row in rows if row[0] in names)


def _column(
    name: str,
    kind: str,
    nullable: str,
    default: str | None,
    comment: str,
    extra: str,
    generated: str | None,
) -> dict[str, Any]:
    labels = _LABEL.findall(kind) if kind.startswith(("enum(", "set(")) else []
    return {
        "column_name": name,
        "data_type": kind,
        "is_nullable": nullable,
        "column_default": None if default == "NULL" else default,
        "identity": "BY DEFAULT" if "auto_increment" in (extra or "") else None,
        "generated": generated or None,
        "enum_labels": [label.replace("''", "'") for label in labels] or None,
        "comment": comment or None,
    }
