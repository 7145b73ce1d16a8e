import json
from contextlib import AsyncExitStack

import pytest

from tests.support.upstream import Upstream
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sources import openapi


@pytest.fixture(scope="module")
def shared_server():
    with Upstream() as server:
        yield server


@pytest.fixture
def upstream(shared_server):
    default = shared_server.default
    yield shared_server
    shared_server.default = default
    shared_server.script.clear()
    shared_server.received.clear()


@pytest.fixture
async def attach(upstream, tmp_path, monkeypatch):
    """Runs the toolkit on a document, which is a value, text or bytes. Calls go to `upstream`."""
    # Loading the machine's certificates for each client would take most of these tests' time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    async with AsyncExitStack() as stack:

        async def start(document=None, trusted=True, **settings):
            if document is not None:
                text = document if isinstance(document, str | bytes) else json.dumps(document)
                file = tmp_path / "api"
                file.write_bytes(text if isinstance(text, bytes) else text.encode())
                settings["spec"] = str(file)
            settings = {"base_url": upstream.url} | settings
            return await stack.enter_async_context(running(openapi, settings, trusted=trusted))

        yield start


@pytest.fixture
def send(attach, upstream):
    """What the server receives when a document's one tool is called."""

    async def call(document, arguments=None, **settings):
        kit = await attach(document, **settings)
        assert kit.warnings == []
        (await kit.call("t.op", arguments)).raise_for_error()
        return upstream.last

    return call
