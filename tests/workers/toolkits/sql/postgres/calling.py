"""Short ways to call the toolkit in this process, and to watch it from the server's side."""

from contextlib import asynccontextmanager

import pytest

from toolcrib_worker import ConfigError
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sql.postgres import postgres


class Tools:
    def __init__(self, toolkit):
        self.toolkit = toolkit

    async def data(self, tool, **arguments):
        return (await self.toolkit.call(tool, arguments)).raise_for_error().data

    async def failure(self, tool, *, timeout=60, **arguments):
        result = await self.toolkit.call(tool, arguments, timeout=timeout)
        assert not result.success, result.data_json[:500]
        return result

    async def rows(self, sql, *params):
        return (await self.data("db_query", sql=sql, params=params))["rows"]

    async def value(self, sql, *params):
        ((value,),) = [row.values() for row in await self.rows(sql, *params)]
        return value


@asynccontextmanager
async def configured(settings, *, trusted=False, **more):
    async with running(postgres, settings | more, trusted=trusted) as toolkit:
        yield Tools(toolkit)


async def refusal(settings, **more):
    """The `ConfigError` that these settings get."""
    with pytest.raises(ConfigError) as caught:
        async with configured(settings, **more):
            pass
    return caught.value


def sessions(database, condition="true"):
    """The process ids of the toolkit's sessions in a database."""
    rows = database.run(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        f" AND application_name = 'toolcrib' AND {condition}"
    )
    return [pid for (pid,) in rows]


def sleeping(database):
    return sessions(database, "wait_event = 'PgSleep'")


def busy(database):
    return sessions(database, "state <> 'idle'")
