"""Every connection goes to an address that the role's guard returned."""

import asyncio
import socket

import pytest

from tests.support.waiting import eventually_async
from tests.workers.toolkits.sql.calling import Tools
from tests.workers.toolkits.sql.postgres.calling import busy, sessions, sleeping
from toolcrib_worker import ConfigError, Network
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.postgres import postgres


@pytest.fixture
def server(cluster):
    """It listens on 127.0.0.1 alone."""
    return cluster.server


@pytest.fixture
async def answers(monkeypatch):
    """What every name resolves to, for Python alone."""
    addresses = ["127.0.0.1"]

    async def answer(*arguments, **options):
        return [(0, 0, 0, "", (address, 0)) for address in addresses]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", answer)
    return addresses


def guarded(settings, hosts, **changes):
    return running(postgres, settings | changes, trusted=False, network=Network(hosts))


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "127.1", "2130706433", "::ffff:127.0.0.1", "127.1,localhost"]
)
async def test_loopback_is_refused_before_anything_is_sent(server, host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(ConfigError, match="role may not connect") as caught:
            async with guarded(server.settings, [f"127.0.0.1:{server.port}"], host=host, port=port):
                pass
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert caught.value.problems[0].field == "host"


async def test_a_url_cannot_name_an_address_behind_a_listed_host(server):
    with pytest.raises(ConfigError, match="may set hostaddr"):
        async with guarded({"url": f"{server.url}&hostaddr=127.0.0.1"}, ["localhost"]):
            pass


async def test_a_host_that_is_refused_is_passed_over_for_the_next(server):
    async with guarded(server.settings, ["127.0.0.1"], host="127.0.0.2,127.0.0.1") as toolkit:
        assert await Tools(toolkit).value("SELECT 1") == 1


async def test_a_reconnect_is_judged_by_what_the_name_means_then(server, answers):
    settings = server.settings | {"host": "localhost", "idle_timeout": 0.01}
    async with guarded(settings, ["127.0.0.1"]) as toolkit:
        await eventually_async(lambda: not sessions(server))
        answers[:] = ["127.0.0.2"]
        refused = await Tools(toolkit).failure("db_execute", sql="SELECT 1")
        assert (refused.error_code, refused.outcome_unknown) == ("DENIED", False)
        answers[:] = ["127.0.0.2", "127.0.0.1"]
        assert await Tools(toolkit).value("SELECT 1") == 1


async def test_a_cancel_goes_to_the_address_that_was_allowed(server):
    class Elsewhere(Network):
        async def resolve(self, host, port):
            return ["127.0.0.1"]

    # If libpq went by the host, for the connection or for the cancel, it would find no server.
    settings = server.settings | {"host": "127.0.0.2"}
    async with running(postgres, settings, trusted=False, network=Elsewhere()) as toolkit:
        slow = asyncio.create_task(Tools(toolkit).value("SELECT pg_sleep(600)"))
        await eventually_async(lambda: sleeping(server))
        slow.cancel()
        await asyncio.wait([slow])
        await eventually_async(lambda: not busy(server))
