"""One-tool toolkits, for tests that are about one function."""

from toolcrib_worker import Toolkit
from toolcrib_worker.testing import running


def toolkit_of(function, side_effects="read", **options):
    toolkit = Toolkit("kit")
    toolkit.tool(side_effects=side_effects, name="tool", **options)(function)
    return toolkit


def spec_of(function, **options):
    return toolkit_of(function, **options).spec.tools[0]


async def call(function, arguments=None, **options):
    async with running(toolkit_of(function, **options)) as kit:
        return await kit.call("tool", arguments)


async def data_of(function, arguments=None, **options):
    return (await call(function, arguments, **options)).raise_for_error().data
