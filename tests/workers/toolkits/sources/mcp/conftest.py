import contextlib

import pytest

from tests.workers.toolkits.sources.mcp.servers import HttpScript, program
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sources import mcp


@pytest.fixture
def remote():
    with HttpScript() as server:
        yield server


@pytest.fixture(params=["stdio", "http"])
def source(request):
    """Opens a source for the scripted server, over each transport in turn."""

    @contextlib.asynccontextmanager
    async def opened(settings=(), **options):
        with contextlib.ExitStack() as stack:
            if request.param == "stdio":
                place = program(**options)
            else:
                place = {"url": stack.enter_context(HttpScript(**options)).url}
            async with running(mcp, place | dict(settings)) as kit:
                yield kit

    return opened
