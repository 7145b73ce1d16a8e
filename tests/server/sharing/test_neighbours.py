"""Each mechanism, through a real gateway. `make chaos` measures the waits."""

import asyncio
import contextlib
import select
import socket
import sqlite3
import urllib.error
import urllib.request
from contextlib import ExitStack, closing

import grpc
import pytest

from tests.chaos.neighbour import PLUGIN
from tests.chaos.noise import Noisy
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError
from toolcrib_server.datadir import STORE_FILE
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def gateway(postgres_server):
    with postgres_server.new_database() as shop:
        toolkits = [{"toolkit": "postgres", "name": "shop", "config": shop.settings}]
        config = {
            "toolkits": [*toolkits, {"toolkit": "shared"}, {"toolkit": "resources"}],
            "limits": {"buffer_mib": 32},
        }
        with LocalGateway(plugins=[PLUGIN], config=config) as gateway:
            yield gateway


@pytest.fixture
def noisy(gateway, new_key):
    return Noisy(gateway.address, int(gateway.http_url.rpartition(":")[2]), new_key("agent"))


@pytest.fixture
def neighbour(gateway, new_key):
    with gateway.client(new_key("agent")) as crib:
        yield crib


def test_a_million_wrong_items_are_refused_by_the_first(neighbour):
    result = neighbour.tools.call("shared.count", {"ids": [1] * 5000 + [""] * 1_000_000})
    assert "ids[5000]: must be of type integer" in result.error


def test_json_with_too_many_values_is_refused_before_it_is_parsed(gateway):
    many = {"a": [0] * 100_000}
    with gateway.client() as crib:
        assert "10,000 keys and values" in crib.toolkits.configure("mcp", many).message
        with pytest.raises(InvalidRequestError, match="100,000 keys and values"):
            crib.prompts.render("any", many)
        with pytest.raises(InvalidRequestError, match="10,000 keys and values"):
            crib.resources.add("any", "", metadata=many)
        result = crib.tools.call("resources.prompts.render", {"name": "any", "values": many})
        assert "100,000 keys and values" in result.error


def test_settings_hold_only_as_many_secrets_as_every_call_can_be_searched_for(gateway):
    settings = {"command": "true", "env": {"TOKEN": "a-secret-line\n" * 1001}}
    with gateway.client() as crib:
        assert "1,000 lines of secrets" in crib.toolkits.configure("mcp", settings).message


@pytest.mark.parametrize("count", [10, 64], ids=["every connection", "every slot"])
async def test_endless_queries_leave_room_for_a_neighbour(gateway, noisy, neighbour, count):
    def sleeping():
        sql = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        return neighbour.tools.call("shop.db_query", {"sql": sql}).data["row_count"]

    calls = asyncio.create_task(noisy.calls(count, "shop.db_query", {"sql": "SELECT pg_sleep(99)"}))
    await asyncio.to_thread(eventually, lambda: sleeping() >= 10)
    calls.cancel()
    await asyncio.wait([calls])
    await asyncio.to_thread(eventually, lambda: not sleeping())


async def test_a_request_with_no_key_is_refused_before_its_message_has_come(gateway):
    async with grpc.aio.insecure_channel(gateway.address) as channel:
        call = channel.stream_unary("/toolcrib.v1.GatewayService/CallTool")()
        assert await call.code() is grpc.StatusCode.UNAUTHENTICATED


def test_stalled_bodies_count_against_the_budget(noisy):
    with ExitStack() as stack:
        senders = [
            stack.enter_context(socket.create_connection(("127.0.0.1", noisy.http_port), 30))
            for _ in range(2)
        ]
        for sender in senders:
            sender.sendall(noisy.post(b" " * 18_000_000, 19_000_000))
        assert b" 429 " in select.select(senders, [], [], 30)[0][0].recv(100)


def test_a_silent_connection_is_closed(noisy):
    with socket.create_connection(("127.0.0.1", noisy.http_port), 60) as silent:
        silent.sendall(b"GET /healthz HT")
        with contextlib.suppress(ConnectionResetError):
            assert silent.recv(1) == b""


def test_each_outage_of_the_store_is_logged_and_shows_in_readiness(tmp_path):
    def ready():
        try:
            with urllib.request.urlopen(f"{gateway.http_url}/readyz"):
                return True
        except urllib.error.HTTPError as refusal:
            refusal.close()
            return False

    (tmp_path / STORE_FILE).touch()
    with LocalGateway(data_dir=tmp_path) as gateway:
        for outage in (1, 2):
            with closing(sqlite3.connect(tmp_path / STORE_FILE)) as lock:
                lock.execute("BEGIN IMMEDIATE")
                eventually(lambda: not ready())
                eventually(lambda n=outage: gateway.log.count("database is locked") == n, 60)
            eventually(ready)
