"""Listing and describing tables, and finding the one that a name means."""

import asyncio
import difflib
import json
import re
from typing import Any

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.sql.postgres import _catalog_sql
from toolcrib_worker.toolkits.sql.postgres._database import Call, Database
from toolcrib_worker.toolkits.sql.postgres._settings import MAX_RESULT_BYTES
from toolcrib_worker.toolkits.sql.postgres._statement import Statement

_MAX_NAMES = 20_000
"""How many tables a misspelt name is compared with."""

_PART = r'"(?:[^"]|"")+"|[^".]+'
_SQL_NAME = re.compile(rf"(?:({_PART})\.)?({_PART})")
_ALWAYS_SHOWN = ("column_default", "comment", "row_estimate")


class Catalog:
    """One call's view of the catalog. The limits on a caller's own results do not apply to it."""

    def __init__(self, database: Database, call: Call) -> None:
        self._database = database
        self._call = call

    async def list_tables(self, text: str, limit: int, offset: int) -> dict[str, Any]:
        (found,) = await self._select(_catalog_sql.LIST, text, limit, offset)
        page, total = found["page"], found["total"]
        return {
            "tables": [table["name"] for table in page],
            "details": {table.pop("name"): table for table in page},
            "total": total,
            "next_offset": offset + limit if offset + limit < total else None,
        }

    async def describe(self, name: str) -> dict[str, Any]:
        oid = await self._find(name)
        found = await self._select(_catalog_sql.DESCRIBE, oid) if oid else []
        if not found:
            raise ToolError(f'There is no table "{name}". {await self.advice(name)}')
        table = {k: v for k, v in found[0].items() if v is not None or k in _ALWAYS_SHOWN}
        table["columns"] = [
            {k: v for k, v in column.items() if v is not None or k == "column_default"}
            for column in table["columns"]
        ]
        return table

    async def advice(self, name: str) -> str:
        """What to tell someone who asked for a table that is not there."""
        tables = await self._select(_catalog_sql.NAMES)
        spellings = {t[key].lower(): t["name"] for t in reversed(tables) for key in t}
        # In a thread, since comparing thousands of names would hold up other calls.
        nearest = await asyncio.to_thread(difflib.get_close_matches, name.lower(), spellings, n=1)
        if nearest:
            return f"Did you mean {spellings[nearest[0]]}?"
        return "db_list_tables lists the tables that you may use."

    async def _find(self, name: str) -> str | None:
        readings = _readings(name)
        tables = await self._select(_catalog_sql.CANDIDATES, [table for _, table in readings])
        for fold in (str, str.lower):
            for schema, table in readings:
                matching = [
                    t
                    for t in tables
                    if fold(t["relname"]) == fold(table)
                    and (schema is None or fold(t["nspname"]) == fold(schema))
                ]
                # A bare name is listed only for `public`, so that comes before the search path.
                best = (
                    [t for t in matching if t["nspname"] == "public"]
                    or [t for t in matching if t["visible"]]
                    or matching
                )
                if len(best) > 1:
                    names = ", ".join(t["name"] for t in best[:10])
                    raise ToolError(f'"{name}" could be any of: {names}. Give one of those names.')
                if best:
                    return str(best[0]["oid"])
        return None

    async def _select(self, sql: str, *params: Any) -> list[dict[str, Any]]:
        statement = Statement(sql, params)
        found = await self._database.query(
            statement, self._call, _MAX_NAMES, MAX_RESULT_BYTES, own=True
        )
        return [json.loads(row) for row in found.rows]


def _readings(name: str) -> list[tuple[str | None, str]]:
    """The schemas and tables that a name could mean: as it is spelt, and then as one bare word."""
    name = name.strip()
    readings: list[tuple[str | None, str]] = []
    if parts := _SQL_NAME.fullmatch(name):
        schema, table = parts.groups()
        readings.append((schema and _unquote(schema), _unquote(table)))
    return [*readings, (None, name)]


def _unquote(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part
