"""The toolkit, its settings, and one configured database."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from toolcrib_worker import ServerPath, SetupContext
from toolcrib_worker.toolkits.sql._driver import MAX_PLAN_LINES, Call
from toolcrib_worker.toolkits.sql._errors import invalid
from toolcrib_worker.toolkits.sql._placeholders import Params
from toolcrib_worker.toolkits.sql._rows import Rows
from toolcrib_worker.toolkits.sql._settings import SqlConfig
from toolcrib_worker.toolkits.sql._statement import Statement
from toolcrib_worker.toolkits.sql._threaded import ThreadedDatabase
from toolcrib_worker.toolkits.sql._tools import sql_toolkit
from toolcrib_worker.toolkits.sqlite._catalog import SqliteCatalog
from toolcrib_worker.toolkits.sqlite._session import GRAMMAR, SqliteSession


class _File(BaseModel):
    path: Annotated[Path, ServerPath()] = Field(
        description="The database file, which must exist.", json_schema_extra={"x-path": "sqlite"}
    )


class SqliteConfig(SqlConfig, _File):
    """Give the path of a database file."""


class Sqlite(ThreadedDatabase[SqliteSession]):
    config: SqliteConfig

    def statement(self, sql: str, params: Params | None) -> Statement:
        return Statement(sql, params, GRAMMAR)

    def catalog(self, call: Call) -> SqliteCatalog:
        return SqliteCatalog(self, call)

    async def explain(self, sql: str, params: Params | None, call: Call, analyze: bool) -> Rows:
        if analyze:
            raise invalid("SQLite does not time a plan. Leave out analyze.")
        statement = Statement(sql, params, GRAMMAR, prefix="EXPLAIN QUERY PLAN ")
        return await self.query(statement, call, MAX_PLAN_LINES)

    async def _connect(self) -> SqliteSession:
        session = SqliteSession(self.config.path, read_only=self.config.read_only)
        try:
            await session.run(session.open)
        except BaseException:
            session.close()
            raise
        return session

    def _runs_alone(self, statement: Statement) -> bool:
        return statement.verb in ("vacuum", "pragma")


sqlite = sql_toolkit("sqlite", SqliteConfig, dialect="SQLite", colour="#0f80cc")


@sqlite.lifespan
async def connect(setup: SetupContext[SqliteConfig]) -> AsyncIterator[Sqlite]:
    database = Sqlite(setup.config)
    async with database.opened(setup, field="path"):
        # While any connection is open, no other program removes the write-ahead log, which the
        # sandbox might not let this one make again.
        lasting = await database._connect()
        try:
            yield database
        finally:
            await lasting.run(lasting.disconnect)
            lasting.close()
