"""The toolkit, and setting a configuration of it up."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from psycopg import pq

from toolcrib_worker import ConfigError, SetupContext, ToolError
from toolcrib_worker.toolkits.postgres._database import Postgres
from toolcrib_worker.toolkits.postgres._errors import INVALID_SETTING
from toolcrib_worker.toolkits.postgres._settings import PostgresConfig
from toolcrib_worker.toolkits.postgres._target import target_for
from toolcrib_worker.toolkits.sql._connecting import setting_at_fault
from toolcrib_worker.toolkits.sql._declared import declare_tools
from toolcrib_worker.toolkits.sql._errors import ServerError
from toolcrib_worker.toolkits.sql._tools import sql_toolkit

postgres = sql_toolkit(
    "postgres",
    PostgresConfig,
    dialect="PostgreSQL",
    colour="#336791",
    alias="pg",
    placeholders="$1, $2, ... (or %s)",
    lists=" For a list, write `= ANY($1)`.",
)


@postgres.lifespan
async def connect(setup: SetupContext[PostgresConfig]) -> AsyncIterator[Postgres]:
    if pq.version() < 170000:
        raise ConfigError("This toolkit needs libpq 17 or later. Install psycopg[binary].")
    with target_for(setup.config, trusted=setup.trusted, network=setup.network) as target:
        database = Postgres(setup.config, target)
        async with aclosing(database.pool):
            try:
                connection = await database.pool.acquire("")
            except ToolError as error:
                raise ConfigError(str(error), field=_setting_at_fault(error)) from None
            await database.pool.release("", connection)
            if connection.superuser and setup.config.free_sql and not setup.config.read_only:
                setup.warn(
                    "The role is a superuser, so a write can also reach the server's files and "
                    "run programs there. Use a role with only the rights it needs."
                )
            await declare_tools(setup, database)
            yield database


def _setting_at_fault(error: ToolError) -> str:
    if isinstance(error, ServerError) and error.sqlstate == INVALID_SETTING:
        return "timezone"
    return setting_at_fault(error)
