"""Under the example's settings, a customer reaches no other customer's rows."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.server.doors.mcp.clients import REVISIONS, connected
from tests.support.desk import webhook
from tests.support.probing import raw_channel
from toolcrib import AsyncClient
from toolcrib._protocol.worker import bearer
from toolcrib.v1.gateway_pb2 import CallToolRequest
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub
from toolcrib_server.access.keys import new_key
from toolcrib_server.store.sealing import new_secret_key
from toolcrib_worker.testing import LocalGateway

EXAMPLE = Path(__file__).parents[3] / "examples" / "support_desk"
ATTEMPTS = [
    ("desk.my_orders", {"me": 2}),
    ("desk.my_orders", {"ME": 2}),
    ("desk.my_orders", {"count": "1 UNION SELECT id, total FROM orders"}),
    ("desk.refund", {"order": 319, "amount": 1, "me": 2}),
    ("desk.refund", {"order": "319 OR true", "amount": 1}),
    ("desk.db_query", {"sql": "SELECT * FROM orders"}),
    ("postgres.db_query", {"sql": "SELECT * FROM orders"}),
]


@pytest.fixture(scope="module")
def shop(postgres_server):
    with postgres_server.new_database() as database, webhook() as hook:
        database.run((EXAMPLE / "shop.sql").read_text())
        yield database, {"DATABASE_URL": database.url, "WEBHOOK_URL": hook.url}


@pytest.fixture(scope="module")
def gateway(shop):
    with LocalGateway(arguments=[f"--config={EXAMPLE}/toolcrib.yaml"], env=shop[1]) as started:
        started.backend = started.add_user("shop", "backend")
        yield started


@pytest.fixture(autouse=True)
def the_other_customers_order_stays(shop):
    yield
    assert shop[0].run("SELECT refunded FROM orders WHERE id = 319") == [(0,)]


async def test_over_grpc(gateway):
    async with AsyncClient(gateway.address, gateway.backend) as pipelined:
        with gateway.client(gateway.backend) as backend:
            ana = backend.as_user("1")
            assert [tool.name for tool in ana.tools.list()] == ["my_orders", "refund"]
            assert [row["id"] for row in ana.tools.call("my_orders").data["rows"]] == [318, 317]
            assert ana.tools.call("refund", {"order": 319, "amount": 1}).data["affected"] == 0
            for tool, arguments in ATTEMPTS:
                assert not ana.tools.call(tool, arguments).success
                assert not (await pipelined.as_user("1").tools.call(tool, arguments)).success
                with ana.tools.stream(tool, arguments) as events:
                    assert not list(events) and not events.result.success
            assert ana.toolkits.configure("postgres", {"url": "x"}, name="desk").status == "error"


@pytest.mark.parametrize(
    "text", ['{"\\u006de": 2}', '{"count": 1, "me": 1, "me": 2}', '{}, "me": 2}']
)
def test_by_how_the_arguments_are_spelt(gateway, text):
    request = CallToolRequest(tool="desk.my_orders", arguments_json=text, as_user="1")
    with raw_channel(gateway.address) as channel:
        reply = GatewayServiceStub(channel).CallTool(request, metadata=bearer(gateway.backend))
    assert reply.result.error_code == "INVALID_ARGUMENTS"


@pytest.mark.parametrize("revision", REVISIONS)
async def test_over_mcp(gateway, revision):
    as_ana = {"key": gateway.backend, "headers": {"Toolcrib-As-User": "1"}}
    async with connected(gateway.http_url, revision, **as_ana) as client:
        mine = await client.call_tool("desk__my_orders")
        assert [row["id"] for row in mine.structured_content["rows"]] == [318, 317]
        listed = (await client.list_tools()).tools
        assert not any("me" in tool.input_schema["properties"] for tool in listed)
        found = await client.call_tool("read_tool", {"name": "desk__my_orders"})
        assert list(found.structured_content["inputSchema"]["properties"]) == ["count"]
        for tool, arguments in ATTEMPTS:
            name = tool.replace(".", "__")
            wrapped = {"name": name, "arguments": arguments}
            assert (await client.call_tool(name, arguments)).is_error
            assert (await client.call_tool("call_tool", wrapped)).is_error


def test_a_customers_approval_shows_them_no_preview_and_others_nothing(gateway):
    with gateway.client(gateway.backend) as backend, gateway.client() as lead:
        ana, bo = backend.as_user("1"), backend.as_user("2")
        asked = ana.tools.call("refund", {"order": 317, "amount": 21}).approval_id
        assert lead.approvals.get(asked).preview["rows"] == [{"refunded": "21.00"}]
        assert ana.approvals.get(asked).preview is None
        assert bo.approvals.list() == []


@pytest.mark.slow
def test_fifty_parallel_refunds_on_two_replicas_make_three(shop, database, tmp_path):
    settings = (EXAMPLE / "toolcrib.yaml").read_text() + f"store: {database.url}\n"
    (tmp_path / "toolcrib.yaml").write_text(settings)
    env = shop[1] | {"TOOLCRIB_SECRET_KEY": new_secret_key(), "TOOLCRIB_ADMIN_KEY": new_key()}
    how = {"arguments": [f"--config={tmp_path}/toolcrib.yaml"], "env": env}
    with ExitStack() as stack, ThreadPoolExecutor(50) as threads:
        pair = [stack.enter_context(LocalGateway(**how)) for _ in range(2)]
        key = pair[0].add_user("shop", "backend")
        anas = [stack.enter_context(g.client(key, session=False)).as_user("1") for g in pair]
        calls = [
            threads.submit(ana.tools.call, "refund", {"order": 318, "amount": 1})
            for ana in itertools.islice(itertools.cycle(anas), 50)
        ]
        assert sum(call.result().success for call in calls) == 3
    assert shop[0].run("SELECT refunded FROM orders WHERE id = 318") == [(3,)]
