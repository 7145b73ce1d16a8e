"""The `Catalog` of a database whose tables are all in one schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.sql._catalog import Table
from toolcrib_worker.toolkits.sql._driver import Call
from toolcrib_worker.toolkits.sql._threaded import AnySession, ThreadedDatabase

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_RESERVED = re.compile(
    "all|case|change|check|column|condition|current_user|database|default|delete|desc|exists|from"
    "|function|grant|groups?|in|index|insert|interval|join|keys?|lead|like|limit|lines|load|lock"
    "|match|option|order|out|partition|procedure|range|rank|read|references|release|return|rows?"
    "|schemas?|select|set|show|signal|system|table|to|transaction|trigger|union|update|usage|use"
    "|values|where|window|write",
    re.IGNORECASE,
)
"""The reserved words of MySQL and SQLite that a table may well be named."""


class SingleSchemaCatalog(ABC, Generic[AnySession]):
    """Subclasses read through a session, and know tables by their names as they are stored."""

    quote_mark: str

    def __init__(self, database: ThreadedDatabase[AnySession], call: Call) -> None:
        self._database = database
        self._call = call

    @abstractmethod
    def _stored_names(self, session: AnySession) -> list[str]: ...

    @abstractmethod
    def _details(self, session: AnySession, names: Sequence[str]) -> dict[str, Table]:
        """The kind of each, and its comment and row estimate if the database has those."""

    @abstractmethod
    def _describe(self, session: AnySession, tables: dict[str, Table]) -> None:
        """Add the columns, keys and indexes to each table's details."""

    def quote(self, name: str) -> str:
        mark = self.quote_mark
        return mark + name.replace(mark, mark * 2) + mark

    def listed(self, name: str) -> str:
        return (
            name if _PLAIN.fullmatch(name) and not _RESERVED.fullmatch(name) else self.quote(name)
        )

    async def names(self) -> list[str]:
        return list(await self._database.inspect(self._call, self._by_listed_name))

    async def page(self, text: str, limit: int, offset: int) -> tuple[list[dict[str, Any]], int]:
        def read(session: AnySession) -> tuple[list[dict[str, Any]], int]:
            every = self._by_listed_name(session).items()
            names = [name for listed, name in every if text.lower() in listed.lower()]
            shown = names[offset : offset + limit]
            found = self._details(session, shown) if shown else {}
            return [{"name": self.listed(n)} | found[n] for n in shown if n in found], len(names)

        return await self._database.inspect(self._call, read)

    async def find(self, name: str) -> str | None:
        tables, name = await self._database.inspect(self._call, self._by_listed_name), name.strip()
        for spelling in (name, name.strip('"`[]')):
            for fold in (str, str.lower):
                found = [k for k, v in tables.items() if fold(spelling) in (fold(k), fold(v))]
                if len(found) > 1:
                    names = ", ".join(found[:10])
                    raise ToolError(f'"{name}" could be any of: {names}. Give one of those names.')
                if found:
                    return found[0]
        return None

    async def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        mark = self.quote_mark
        stored = [n[1:-1].replace(mark * 2, mark) if n[0] == mark else n for n in names]

        def read(session: AnySession) -> list[dict[str, Any]]:
            details = self._details(session, stored)
            tables: dict[str, Table] = {
                name: {"table": self.listed(name), "comment": None, "row_estimate": None}
                | details[name]
                | {"columns": [], "primary_key": [], "foreign_keys": [], "indexes": []}
                for name in stored
                if name in details
            }
            if tables:
                self._describe(session, tables)
            return list(tables.values())

        return await self._database.inspect(self._call, read)

    def _by_listed_name(self, session: AnySession) -> dict[str, str]:
        return {self.listed(name): name for name in sorted(self._stored_names(session))}
