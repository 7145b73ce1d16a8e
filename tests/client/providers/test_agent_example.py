import sqlite3
from contextlib import closing

import pytest

from tests.client.providers.exporting import ROOT, reply
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


def test_its_loop_waits_for_approval_and_asks_the_model_nothing_twice(model, tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "shop.db")) as shop:
        shop.execute("CREATE TABLE notes (text)")
    writes = [("shop__db_execute", {"sql": f"INSERT INTO notes VALUES ({n})"}) for n in (1, 2)]
    model.replies += [*(reply("openai-chat", write) for write in writes), reply("openai-chat")]
    with (
        LocalGateway(plugins=[ROOT / "examples" / "agent.py"]) as gateway,
        gateway.client() as crib,
    ):
        crib.toolkits.configure("sqlite", {"path": str(file), "read_only": False}, name="shop")
        crib.toolkits.configure(
            "agent", {"model": "m", "api_key": "sk-scripted", "base_url": model.url}
        )
        assert crib.tools.call("agent.ask", {"task": "Note it."}).raise_for_error().data == "Hello."
        assert crib.tools.call("shop.db_query", {"sql": "SELECT text FROM notes"}).data["rows"] == [
            {"text": 1},
            {"text": 2},
        ]
    assert len(model.requests) == 3
    assert all(t["function"]["name"].startswith("shop__") for t in model.requests[0]["tools"])
