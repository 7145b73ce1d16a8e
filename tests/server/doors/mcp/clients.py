"""The official MCP client, and a bare one for what the official one would not send or show."""

import contextlib
import itertools
import json
import socket
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

STUDIO = Path(__file__).parent / "plugins" / "studio.py"
STATELESS, HANDSHAKE = REVISIONS = ["2026-07-28", "2025-11-25"]

_PLAIN = {"verify": False, "trust_env": False, "timeout": 30}
"""Loading certificates takes longer than most of these tests."""


@contextlib.asynccontextmanager
async def connected(url, revision, *, key, query="", headers=(), **options):
    headers = {"Authorization": f"Bearer {key}", **dict(headers)}
    async with httpx2.AsyncClient(headers=headers, **_PLAIN) as http:
        transport = streamable_http_client(f"{url}/mcp{query}", http_client=http)
        mode = "auto" if revision == STATELESS else "legacy"
        async with Client(transport, mode=mode, **options) as client:
            assert client.protocol_version == revision
            yield client


class Person:
    """Answers questions in turn: an action, or a form's values."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = []

    async def __call__(self, context, params):
        self.asked.append(params)
        answer = self.answers.pop(0)
        if isinstance(answer, str):
            return ElicitResult(action=answer)
        return ElicitResult(action="accept", content=answer)


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


def events_in(response):
    lines = response.iter_lines()
    return (json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data:"))


class Wire:
    def __init__(self, url, revision, key, *, can_be_asked=False):
        self.revision = revision
        self.url = f"{url}/mcp"
        self.http = httpx2.Client(headers={"Authorization": f"Bearer {key}"}, **_PLAIN)
        self._capabilities = {"elicitation": {}} if can_be_asked else {}
        self._ids = itertools.count(1)

    def close(self):
        self.http.close()

    def begin(self):
        """Shake hands, if the revision does."""
        if self.revision != STATELESS:
            params = {"protocolVersion": self.revision, "capabilities": self._capabilities}
            response = self.post("initialize", clientInfo={"name": "t", "version": "1"}, **params)
            self.http.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        return self

    def request(self, method, *, headers=(), arguments_json="", **params):
        sent = {"MCP-Protocol-Version": self.revision, "Content-Type": "application/json"}
        if self.revision == STATELESS:
            sent |= {"Mcp-Method": method, "Mcp-Name": params.get("name", "")}
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": self.revision,
                "io.modelcontextprotocol/clientCapabilities": self._capabilities,
            }
        body = json.dumps(
            {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        )
        if arguments_json:
            body = f'{body[:-2]},"arguments":{arguments_json}}}}}'
        return self.http.build_request("POST", self.url, content=body, headers=sent | dict(headers))

    def post(self, method, **params):
        return self.http.send(self.request(method, **params))

    def stream(self, method, **params):
        return contextlib.closing(self.http.send(self.request(method, **params), stream=True))

    @contextlib.contextmanager
    def send_and_leave(self, method, **params):
        """Hang up at the end of the block, with no wait for the response to begin."""
        request = self.request(method, **params)
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        with socket.create_connection((request.url.host, request.url.port)) as link:
            link.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + request.content)
            yield

    def listen(self):
        if self.revision == STATELESS:
            return self.stream("subscriptions/listen", notifications={"toolsListChanged": True})
        return self.http.stream("GET", self.url)

    def call(self, name, arguments=None, **params):
        """The result, or the error."""
        answer = self.post("tools/call", name=name, arguments=arguments, **params).json()
        return answer.get("result") or answer["error"]

    def tell(self, **message):
        return self.http.post(self.url, json={"jsonrpc": "2.0", **message})
