"""Short ways to call a SQL toolkit in this process."""

from contextlib import asynccontextmanager

import pytest

from toolcrib_worker import ConfigError
from toolcrib_worker.testing import running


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
async def configured(toolkit, settings, *, trusted=False, **more):
    async with running(toolkit, settings | more, trusted=trusted) as instance:
        yield Tools(instance)


async def refusal(toolkit, settings, **more):
    """The `ConfigError` that these settings get."""
    with pytest.raises(ConfigError) as caught:
        async with configured(toolkit, settings, **more):
            pass
    return caught.value
