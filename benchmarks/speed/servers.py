"""Toolcrib and its peers, each behind the same method: `await sample(work, callers, seconds)`."""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.load import Sample, measure
from benchmarks.speed.table import DECLARED, MANY_ROWS, ONE_ROW, ROWS
from benchmarks.speed.wires import Grpc, Http
from tests.support import programs
from tests.support.waiting import eventually
from toolcrib import AsyncClient
from toolcrib.v1.gateway_pb2 import CallToolRequest
from toolcrib_worker.testing import LocalGateway

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parents[1] / ".tools"
PLUGINS = sorted((HERE.parent / "plugins").glob("*.py"))

RULES = [
    {"tools": "*.one_row", "when": "args.id < 1", "then": "deny"},
    {"tools": "*.*_rows", "when": "args.id < 1", "then": "deny"},
]
_MCP = {
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": "2025-06-18",
}


@dataclass
class Door:
    """A way in to a server. `body` gives a request for a work, with %d for its number."""

    pid: int
    wire: type
    port: int
    path: str
    headers: dict
    body: object

    async def sample(self, work, callers, seconds):
        loop, body = asyncio.get_running_loop(), self.body(work)

        def new_wire():
            return self.wire(self.port, self.path, self.headers)

        with contextlib.ExitStack() as stack:
            calls = []
            for _ in range(callers):
                transport, wire = await loop.create_connection(new_wire, "127.0.0.1", self.port)
                stack.callback(transport.close)
                calls.append(lambda number, send=wire.send: send(body(number)))
            return await measure(self.pid, calls, work, seconds)


def _mcp_body(name, arguments):
    params = {"name": name, "arguments": arguments}
    text = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return text.replace('"%d"', "%d").encode().__mod__


def _peer_body(work):
    return _mcp_body(work.name, {"id": "%d"} if work.sql else {"message": "person-%d."})


@contextlib.contextmanager
def _serving(command, port, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = os.environ | (env or {})
    process = subprocess.Popen(list(map(str, command)), env=env, start_new_session=True, **quiet)

    def listens():
        assert process.poll() is None, f"{command[:2]} exited with {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listens)
        yield process.pid
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def toolbox(databases):
    """`databases` has the settings of each toolkit."""
    sources, tools = [], []
    for toolkit, settings in databases.items():
        source = {"kind": "source", "name": toolkit, "type": toolkit}
        names = {"username": "user", "path": "database"}
        sources.append(
            source | {names.get(k, k): v for k, v in settings.items() if k != "ssl_mode"}
        )
    for work in DECLARED:
        tool = {"kind": "tool", "name": work.name, "type": f"{work.toolkit}-sql"}
        tool |= {"source": work.toolkit, "description": "People.", "statement": work.sql}
        tool["parameters"] = [{"name": "id", "type": "integer", "description": "The first id."}]
        tools.append(tool)
    port = programs.free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        print(*map(json.dumps, [*sources, *tools]), sep="\n---\n", file=config, flush=True)
        # The program itself, so that the Python that would launch it is not counted.
        program = next(ENVIRONMENTS.glob("toolbox/lib/*/site-packages/toolbox_server/bin/toolbox*"))
        program.chmod(0o755)
        command = [program, "--config", config.name, "--port", port, "--log-level", "ERROR"]
        with _serving([*command, "--disable-version-check", "--disable-reload"], port) as pid:
            yield Door(pid, Http, port, "/mcp", _MCP, _peer_body)


@contextlib.contextmanager
def fastmcp(database):
    port = programs.free_port()
    command = [ENVIRONMENTS / "fastmcp/bin/python", HERE / "peers/fastmcp_server.py", port]
    command += [database.url, *(f"{work.name}={work.sql}" for work in (ONE_ROW, MANY_ROWS))]
    with _serving(command, port, {"FASTMCP_CHECK_FOR_UPDATES": "off"}) as pid:
        yield Door(pid, Http, port, "/mcp", _MCP, _peer_body)


@contextlib.contextmanager
def relay():
    def body(work):
        return lambda number: b"person-%d. @example.com%b" % (number, b" " * 120)

    port = programs.free_port()
    with _serving([sys.executable, HERE / "peers/relay.py", port], port) as pid:
        yield Door(pid, Grpc, port, "/Relay/Call", {}, body)


@dataclass
class Pgbench:
    database: object

    async def sample(self, work, callers, seconds):
        script = f"\\set id random(1, {ROWS - work.rows})\n{work.sql.replace('$1', ':id')};\n"
        command = [programs.require("initdb").with_name("pgbench"), "-n", "-M", "prepared"]
        command += ["-f", "-", f"-c{callers}", f"-T{max(1, round(seconds))}", self.database.url]
        report = subprocess.check_output(command, input=script, text=True)
        return Sample(float(re.search(r"^tps = ([\d.]+)", report, re.MULTILINE)[1]))


class Toolcrib:
    """A gateway as shipped, with the operator's database, called by a user who is no admin."""

    def __init__(self, gateway):
        self.gateway = gateway
        self.key = gateway.add_user("caller", "agent")
        headers = {"authorization": f"Bearer {self.key}"}
        grpc_port, http_port = (
            int(a.rpartition(":")[2]) for a in (gateway.address, gateway.http_url)
        )
        path = "/toolcrib.v1.GatewayService/CallTool"
        self.unary = Door(gateway.pid, Grpc, grpc_port, path, headers, self._unary_body)
        self.mcp = Door(gateway.pid, Http, http_port, "/mcp", _MCP | headers, self._mcp_body)

    @staticmethod
    def _call(work):
        if work.sql:
            if work.free:
                return f"{work.toolkit}.db_query", {"sql": work.sql, "params": ["%d"]}
            return f"{work.toolkit}.{work.name}", {"id": "%d"}
        return "plain.echo", {"message": "person-%d."}

    def _mcp_body(self, work):
        tool, arguments = self._call(work)
        return _mcp_body(tool.replace(".", "__"), arguments)

    def _unary_body(self, work):
        tool, arguments = self._call(work)
        text = json.dumps(arguments).replace('"%d"', "%d")
        return lambda n: CallToolRequest(tool=tool, arguments_json=text % n).SerializeToString()

    async def sample(self, work, callers, seconds):
        """Through one `AsyncClient`, whose own work is on the driver's share of the machine."""
        tool, _ = self._call(work)

        async def call(number):
            if not work.sql:
                arguments = {"message": f"person-{number}."}
            else:
                arguments = {"sql": work.sql, "params": [number]} if work.free else {"id": number}
            result = await crib.tools.call(tool, arguments)
            return result.raise_for_error().data_json.encode()

        async with AsyncClient(self.gateway.address, self.key) as crib:
            return await measure(self.gateway.pid, [call] * callers, work, seconds)


@contextlib.contextmanager
def toolcrib(databases):
    def declared(toolkit):
        return {
            work.name: {
                "description": "People.",
                "sql": re.sub(r"\$1|\?", ":id", work.sql),
                "params": {"id": {"type": "integer"}},
                "side_effects": "read",
            }
            for work in DECLARED
            if work.toolkit == toolkit
        }

    toolkits = [{"toolkit": k, "config": v | {"tools": declared(k)}} for k, v in databases.items()]
    config = {"toolkits": toolkits, "roles": {"agent": {"rules": RULES}}}
    with LocalGateway(plugins=PLUGINS, config=config) as gateway:
        yield Toolcrib(gateway)
