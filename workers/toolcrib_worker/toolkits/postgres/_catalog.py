"""Listing and describing tables, and finding the one that a name means."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.postgres import _catalog_sql
from toolcrib_worker.toolkits.postgres._statement import Statement
from toolcrib_worker.toolkits.sql._catalog import MAX_NAMES
from toolcrib_worker.toolkits.sql._rows import Rows

_PART = r'"(?:[^"]|"")+"|[^".]+'
_SQL_NAME = re.compile(rf"(?:({_PART})\.)?({_PART})")


class PostgresCatalog:
    def __init__(self, select: Callable[[Statement, int], Awaitable[Rows]]) -> None:
        self._run = select

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    async def names(self) -> list[str]:
        return [table["name"] for table in await self._select(_catalog_sql.NAMES)]

    async def page(self, text: str, limit: int, offset: int) -> tuple[list[dict[str, Any]], int]:
        (found,) = await self._select(_catalog_sql.LIST, text, limit, offset)
        return found["page"], found["total"]

    async def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return await self._select(_catalog_sql.DESCRIBE, list(names))

    async def find(self, name: str) -> str | None:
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
                best = [t for t in matching if t["visible"]] or matching
                if len(best) > 1:
                    names = ", ".join(t["name"] for t in best[:10])
                    raise ToolError(f'"{name}" could be any of: {names}. Give one of those names.')
                if best:
                    return str(best[0]["name"])
        return None

    async def _select(self, sql: str, *params: Any) -> list[dict[str, Any]]:
        return (await self._run(Statement(sql, params), MAX_NAMES)).parsed()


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
