"""Bridges that start their own gateway. Its ports are the test's, never the default ones."""

import json
import re
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest

from tests.client.bridge.editors import LEGACY, Editor
from tests.support.plugins import without_built_ins
from tests.support.waiting import eventually
from toolcrib._process.local import gateway_pid
from toolcrib_server.app.stopping import stop_gateway

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[3] / "docs" / "connect" / "editors.md"
WAITERS = "SELECT FROM pg_stat_activity WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"


@pytest.fixture
def folder(tmp_path):
    (data := tmp_path / "data").mkdir()
    yield data
    stop_gateway(data, 60)


def as_in_the_manual(section):
    """The arguments and the environment of the server in one of its JSON blocks."""
    blocks = map(json.loads, re.findall(r"```json\n(.*?)```", PAGE.read_text(), re.DOTALL))
    server = next(block[section]["shop"] for block in blocks if section in block)
    assert (server["command"], server["args"][0]) == ("toolcrib", "mcp")
    return server["args"][1:], server.get("env", {})


def test_two_editors_share_a_gateway_that_stops_and_comes_back(
    folder, tmp_path, postgres_server, database
):
    with ExitStack() as stack:
        busy = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        unused = without_built_ins(but=["postgres"])
        settings = {"listen": str(busy), "http": str(busy), "plugins": unused}
        (folder / "toolcrib.yaml").write_text(json.dumps(settings))
        (tmp_path / "toolcrib.yaml").write_text("a stray file: [")
        (tmp_path / "shop.url").write_text(postgres_server.url)
        env = {"TOOLCRIB_DATA_DIR": str(folder), "HOME": str(tmp_path), "CLOUD_TOKEN": "private"}

        arguments, _ = as_in_the_manual("mcpServers")
        reader = stack.enter_context(Editor(*arguments, env=env, cwd=tmp_path))
        arguments, variables = as_in_the_manual("servers")
        env |= dict.fromkeys(variables, database.url)
        writer = stack.enter_context(Editor(*arguments, env=env, cwd=tmp_path, revision=LEGACY))

        def each_sees_its_own():
            for editor, own in (reader, postgres_server), (writer, database):
                assert editor.rows("SELECT current_database() AS db") == [{"db": own.database}]
            assert "postgres__db_execute" not in reader.tools()
            assert "postgres__db_execute" in writer.tools()

        reader.greet()
        writer.greet()
        each_sees_its_own()
        log = (folder / "gateway.log").read_text()
        assert log.count("Toolcrib is ready") == 1
        assert "Error" not in log

        gateway = psutil.Process(gateway_pid(folder))
        assert gateway.ppid() not in (reader.process.pid, writer.process.pid)
        assert "CLOUD_TOKEN" not in gateway.environ()
        seen = [log, reader.log, writer.log, gateway.environ()]
        seen += [process.cmdline() for process in [gateway, *gateway.children(recursive=True)]]
        assert database.password not in str(seen)
        for name in ("gateway.log", "mcp-reader.key", "mcp-writer.key"):
            assert (folder / name).stat().st_mode & 0o077 == 0

        with ThreadPoolExecutor() as threads, database.connect() as blocker:
            blocker.execute("SELECT pg_advisory_lock(1)")
            held = {"sql": "SELECT 'drained' AS state FROM pg_advisory_xact_lock(1)"}
            running = writer.begin("tools/call", name="postgres__db_query", arguments=held)
            eventually(lambda: blocker.execute(WAITERS).rowcount)
            stopped = threads.submit(stop_gateway, folder, 60)
            eventually(lambda: not (folder / "address").exists())
            assert not stopped.done()
        assert stopped.result() == f"Stopped the gateway (pid {gateway.pid})."
        assert "drained" in str(writer.reply_to(running)["result"])
        writer.ask("ping")
        assert gateway_pid(folder) is None

        each_sees_its_own()
        for editor in (reader, writer):
            editor.read(method="notifications/tools/list_changed")
        create = {"sql": "CREATE TABLE made ()"}
        creating = writer.begin("tools/call", name="postgres__db_execute", arguments=create)
        question = writer.read(method="elicitation/create")[1]
        assert database.run("SELECT to_regclass('made')") == [(None,)]
        writer.send(id=question["id"], result={"action": "accept", "content": {}})
        assert not writer.reply_to(creating)["result"]["isError"]
        assert database.run("SELECT to_regclass('made')") == [("made",)]
    assert gateway_pid(folder) is not None
    with closing(sqlite3.connect(folder / "toolcrib.db")) as store:
        assert store.execute("SELECT count(*) FROM configurations").fetchone() == (0,)


def test_a_gateway_that_cannot_start_is_explained(folder):
    (folder / "toolcrib.yaml").write_text("listen: 0\nhttp: 0\nlimits: [")
    with Editor("--data-dir", folder) as editor:
        said = editor.reply_to(editor.begin("server/discover"))["error"]["message"]
    assert "toolcrib.yaml, line 3" in said
    assert str(folder / "gateway.log") in said
