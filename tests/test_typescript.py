"""The TypeScript client and worker of examples/typescript, against a real gateway."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import node
from tests.support.certificates import Authority
from tests.support.demo import environment
from tests.support.plugins import without_built_ins
from tests.support.probing import data, is_gone, worker_address
from tests.support.waiting import PATIENCE, eventually
from toolcrib._protocol.names import flat_name
from toolcrib_worker.testing import LocalGateway

ROOT = Path(__file__).parents[1]
PROJECT = ROOT / "examples" / "typescript"

pytestmark = pytest.mark.slow


def run(*command, cwd=PROJECT, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def runtime():
    """`node`, with the packages installed and the code generated."""
    found = node.require(PROJECT)
    run(Path(sys.executable).with_name("buf"), "generate", cwd=ROOT, env=node.environment(found))
    return found


@pytest.fixture(scope="module")
def gateway():
    config = {"worker_listen": "127.0.0.1:0", "plugins": without_built_ins(but=["postgres"])}
    config["roles"] = {"doubler": {"allow": "tally.double"}}
    with LocalGateway(config=config) as started:
        yield started


@pytest.fixture(scope="module")
def admin(gateway):
    with gateway.client() as client:
        yield client


@contextlib.contextmanager
def hosting(runtime, address, token, **variables):
    command = [runtime, PROJECT / "worker" / "host.ts", address]
    env = os.environ | variables | {"TOOLCRIB_HOST_TOKEN": token}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def worker_of(admin):
    """The one that serves `tally` with its default settings."""
    data(admin, "tally.add", {"a": 1, "b": 1})
    serving = (w for w in admin.admin.workers() if w.toolkit == "tally" and w.state == "ready")
    return next(serving)


def test_everything_type_checks_and_the_manuals_blocks_run(runtime, gateway, database):
    page = (ROOT / "docs" / "connect" / "typescript.md").read_text("utf-8")
    blocks = re.findall(r"^```ts\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert blocks
    # The page's imports are relative to the project, and git ignores this folder.
    program = "".join(blocks).replace('from "./', 'from "../')
    (PROJECT / "gen" / "manual.ts").write_text(program, "utf-8")
    run(runtime, PROJECT / "node_modules" / ".bin" / "tsc")
    assert "answer: 42" in run(runtime, "gen/manual.ts", env=environment(gateway, database))


class TestClient:
    def test_the_tour_lists_configures_calls_and_streams(self, runtime, gateway, database):
        printed = run(runtime, "client/tour.ts", env=environment(gateway, database))
        assert "Toolkits: postgres" in printed
        assert "postgres.db_stream" in printed
        assert "9007199254740995" in printed
        assert "A mistake: UNKNOWN_TOOL" in printed
        assert "Streamed: 50000 rows" in printed

    def test_its_own_tests_pass_with_the_ai_sdk(self, runtime, gateway, database):
        tests = ["--test", "--test-reporter=tap", "client/client.test.ts"]
        assert "\n# pass 11\n" in run(runtime, *tests, env=environment(gateway, database))

    def test_a_model_knows_a_tool_by_the_same_name_as_from_python(self, runtime):
        paths = ["pg.db_query", "a__b.c", "a_.b", "a._b", "a." + "b" * 61, "a." + "b" * 62]
        script = f"""import {{ flatName }} from "./client/ai-tools.ts";
            console.log({json.dumps(paths)}.map(flatName).join(" "))"""
        assert run(runtime, "-e", script).split() == [flat_name(path) for path in paths]


@pytest.fixture(scope="class")
def host(runtime, gateway, admin):
    token = admin.admin.add_host_token("node", ["tally"])
    with hosting(runtime, worker_address(gateway), token) as process:
        eventually(lambda: admin.toolkits.get("tally"))
        yield process


@pytest.mark.usefixtures("host")
class TestWorker:
    def test_a_plain_tool_keeps_digits(self, admin):
        assert data(admin, "tally.add", {"a": 2**70 + 1, "b": 2}) == 2**70 + 3
        assert data(admin, "tally.add", {"a": 1e30, "b": 1}) == 10**30 + 1

    def test_a_tool_calls_another_through_the_gateway(self, admin):
        result = admin.tools.call("tally.double", {"n": 2**70 + 1}, run_id="doubling")
        assert result.raise_for_error().data == 2**71 + 2
        rows = {row.subject: row.parent_call_id for row in admin.runs.inspect("doubling")}
        assert rows == {"tally.double": "", "tally.add": result.call_id}

    def test_an_inner_call_that_is_refused_throws_and_fails_the_tool(self, gateway):
        with gateway.client(gateway.add_user("bo", "doubler")) as narrow:
            result = narrow.tools.call("tally.double", {"n": 1})
        assert result.error_code == "TOOL_ERROR"
        assert result.error.startswith("tally.add failed with DENIED")

    def test_a_stream_goes_on_far_past_its_first_credit(self, admin):
        assert data(admin, "tally.count", {"to": 20_000}) == list(range(1, 20_001))

    def test_a_stalled_stream_holds_back_no_other_call_and_can_be_cancelled(self, admin):
        worker = worker_of(admin)
        with admin.tools.stream("tally.count", {"to": 10**15}) as events:
            assert next(iter(events)).data == 1
            assert data(admin, "tally.add", {"a": 1, "b": 2}) == 3
        eventually(lambda: "to count was cancelled" in str(admin.admin.worker_log(worker.id)))
        assert worker_of(admin).id == worker.id

    def test_a_timeout_stops_the_tool_and_spares_the_worker(self, admin):
        worker = worker_of(admin)
        result = admin.tools.call("tally.wait", {"seconds": 3600}, timeout=0.3)
        assert result.error_code == "TIMEOUT"
        said = f"{result.call_id} to wait was cancelled"
        eventually(lambda: said in str(admin.admin.worker_log(worker.id)))
        assert worker_of(admin).id == worker.id

    def test_a_worker_has_no_token_in_its_environment(self, admin):
        assert "TOOLCRIB_HOST_TOKEN" not in psutil.Process(worker_of(admin).pid).environ()

    def test_a_killed_worker_is_reported_and_replaced(self, admin):
        worker = worker_of(admin)
        with admin.tools.stream("tally.count", {"to": 10**15}) as events:
            for event in events:
                if event.seq == 1:
                    os.kill(worker.pid, signal.SIGKILL)
        assert "was killed by SIGKILL" in events.result.error
        assert worker_of(admin).id != worker.id

    def test_a_worker_exits_when_it_is_dismissed(self, admin):
        worker = worker_of(admin)
        admin.admin.restart_worker(worker.id)
        eventually(lambda: is_gone(worker.pid))

    def test_the_host_answers_a_reload(self, admin):
        assert [plugin.toolkits for plugin in admin.admin.reload_plugins("tally")] == [["tally"]]

    def test_settings_reach_the_worker_which_judges_them(self, admin):
        with admin.session() as turn:
            assert "step" in turn.toolkits.configure("tally", {"step": 0}).message
            assert "stride" in turn.toolkits.configure("tally", {"stride": 5}).message
            assert turn.toolkits.configure("tally", {"step": 5}).status == "ok"
            assert data(turn, "tally.count", {"to": 12}) == [5, 10]


def test_a_host_that_is_told_to_stop_lets_its_calls_end(runtime, gateway, admin):
    token = admin.admin.add_host_token("leaving", ["tally"])
    with hosting(runtime, worker_address(gateway), token) as host:
        eventually(
            lambda: any(h.token_name == "leaving" and h.toolkits for h in admin.admin.hosts())
        )
        worker = worker_of(admin)
        with admin.tools.stream("tally.count", {"to": 20_000}) as events:
            for event in events:
                if event.seq == 1:
                    host.terminate()
        assert (events.result.success, event.data) == (True, 20_000)
        assert host.wait(PATIENCE / 2) == 0
    assert is_gone(worker.pid)


def test_a_host_with_a_certificate_outlives_its_gateway_but_not_its_token(runtime, tmp_path):
    authority = Authority(tmp_path)
    server, client = authority.issue(), authority.issue("host")
    tls = {"cert": str(server.cert), "key": str(server.key), "client_ca": str(authority.file)}
    files = {"CA": authority.file, "CERT": client.cert, "KEY": client.key}
    variables = {f"TOOLCRIB_TLS_{kind}": path for kind, path in files.items()}

    def gateway_on(port):
        config = {"worker_listen": f"127.0.0.1:{port}", "worker_tls": tls, "local_host": False}
        return LocalGateway(config=config, data_dir=tmp_path / "data")

    with contextlib.ExitStack() as stack:
        with gateway_on(0) as first, first.client() as admin:
            port = worker_address(first).rpartition(":")[2]
            address, token = (
                f"https://localhost:{port}",
                admin.admin.add_host_token("node", ["tally"]),
            )
            host = stack.enter_context(hosting(runtime, address, token, **variables))
            eventually(lambda: admin.toolkits.get("tally"))
            before = worker_of(admin)
        eventually(lambda: is_gone(before.pid))
        with gateway_on(port) as second, second.client() as admin:
            eventually(lambda: admin.toolkits.get("tally"))
            after = worker_of(admin)
            admin.admin.revoke_host_token("node")
            assert host.wait(PATIENCE) == 1
        assert 'The token "node" was revoked.' in host.stderr.read()
        assert is_gone(after.pid)
