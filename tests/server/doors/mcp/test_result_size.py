"""The official client checks structured content against the listed schema, so these do too."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.server.doors.mcp.clients import HANDSHAKE, connected, text_of
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow

ROWS = """WITH RECURSIVE n (id) AS (VALUES (1) UNION ALL SELECT id + 1 FROM n LIMIT ?)
SELECT id, printf('%.200c', 'x') AS plot FROM n"""


@pytest.fixture(scope="module", params=[None, 5000])
def site(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("films") / "films.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE film (id)")
    config = {"toolkits": [{"toolkit": "sqlite", "config": {"path": str(path)}}]}
    limits = {"limits": {"result_chars": request.param}} if request.param else {}
    with LocalGateway(config=config | limits) as gateway:
        yield gateway, request.param or 40_000


@pytest.mark.parametrize(("tool", "count"), [("db_query", 1000), ("db_stream", 10**9)])
async def test_a_model_gets_whole_rows_within_the_budget(site, tool, count):
    gateway, budget = site
    async with connected(gateway.http_url, HANDSHAKE, key=gateway.admin_key) as client:
        result = await client.call_tool(f"sqlite__{tool}", {"sql": ROWS, "params": [count]})
    structured = json.dumps(result.structured_content, separators=(",", ":"))
    assert not result.is_error
    assert budget * 0.7 < len(text_of(result)) + len(structured) <= budget
    table = json.loads(result.content[0].text)
    assert list(table["columns"]) == ["id", "plot"]
    assert table["rows"] == [[n + 1, "x" * 200] for n in range(len(table["rows"]))]
    assert f"the first {len(table['rows'])} of" in result.content[1].text


def test_a_program_gets_the_whole_result(site):
    with site[0].client() as crib:
        assert (
            crib.tools.call("db_query", {"sql": ROWS, "params": [1000]}).data["row_count"] == 1000
        )
