"""A real HTTP server on loopback that keeps what it receives and answers as a test says."""

import json
from collections import deque
from dataclasses import dataclass, field
from email.message import Message

from tests.support.loopback import Handler, LoopbackServer

HANG_UP = object()
"""An answer: close the connection once the request has been read."""


@dataclass
class Received:
    method: str
    target: str
    """The path and the query, as they were on the wire."""
    headers: Message
    body: bytes


@dataclass
class Answer:
    status: int = 200
    body: object = field(default_factory=dict)
    """Bytes go as they are, and anything else as JSON."""
    headers: dict = field(default_factory=dict)


class Upstream(LoopbackServer):
    """Answers from `script` while it lasts, and then with `default(request)`."""

    def __init__(self, default=lambda request: Answer(), port=0):
        super().__init__(_Handler, port)
        self.default = default
        self.script = deque()
        self.received = []

    @property
    def last(self):
        return self.received[-1]


class _Handler(Handler):
    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def _answer(self):
        upstream = self.server.owner
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Received(self.command, self.requestline.split()[1], self.headers, body)
        upstream.received.append(request)
        answer = upstream.script.popleft() if upstream.script else upstream.default(request)
        if answer is HANG_UP:
            return
        is_raw = isinstance(answer.body, bytes)
        content = answer.body if is_raw else json.dumps(answer.body).encode()
        headers = {} if is_raw else {"content-type": "application/json"}
        self.send_response(answer.status)
        for name, value in (headers | {"content-length": len(content)} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)
