from contextlib import AsyncExitStack

import pytest

from tests.support.graphql import GraphqlServer
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sources import graphql


@pytest.fixture
async def stack():
    async with AsyncExitStack() as opened:
        yield opened


@pytest.fixture
def serve(stack):
    return lambda sdl, **resolvers: stack.enter_context(GraphqlServer(sdl, **resolvers))


@pytest.fixture
def attach(stack, tmp_path, monkeypatch):
    """Runs the toolkit against a server. With `text`, the schema comes from a file."""
    # Loading the machine's certificates would take most of each test's time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))

    async def start(server, text=None, **settings):
        if text is not None:
            file = tmp_path / "schema"
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
            settings["schema"] = str(file)
        settings = {"endpoint": server.url} | settings
        return await stack.enter_async_context(running(graphql, settings))

    return start


@pytest.fixture
def source(serve, attach):
    """A server for a schema, and the toolkit that read that schema from a file."""

    async def start(sdl, **resolvers):
        server = serve(sdl, **resolvers)
        return server, await attach(server, sdl)

    return start
