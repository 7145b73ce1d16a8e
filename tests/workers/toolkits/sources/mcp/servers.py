"""The scripted server over HTTP, and settings for it over either transport."""

import contextlib
import json
import queue
import sys
import uuid
from collections import deque

from tests.support.loopback import Handler, LoopbackServer
from tests.workers.toolkits.sources.mcp import scripted


def program(**options):
    arguments = ["-I", "-S", scripted.__file__]
    return {"command": sys.executable, "args": arguments, "env": {"SCRIPT": json.dumps(options)}}


class HttpScript(scripted.Script, LoopbackServer):
    def __init__(self, port=0, **options):
        scripted.Script.__init__(self, **options)
        LoopbackServer.__init__(self, _Handler, port)
        self.url += "/mcp"
        self.sessions = set()
        self.headers = []
        self.first_headers = {}
        self.listeners = []
        self.unknown_session = 404
        self.admits = lambda headers: True
        self.refusals = deque()
        """Statuses and headers for the next calls of tools."""
        self.breaks_streams = False
        """A call's stream ends after one event, and the rest is there for whoever resumes it."""
        self.held_back = []

    def __exit__(self, *exception):
        super().__exit__()
        self.broadcast(None)

    def broadcast(self, line):
        for listener in self.listeners:
            listener.put(line)


class _Handler(Handler):
    def handle(self):
        self.script = self.server.owner
        with contextlib.suppress(ConnectionError, scripted.Vanish):
            super().handle()

    def do_POST(self):
        script, raw = self.script, self.rfile.read(int(self.headers["content-length"])).decode()
        message = json.loads(raw)
        is_call = message.get("method") == "tools/call"
        if self._turned_away(begins=message.get("method") == "initialize"):
            return
        if is_call and script.refusals:
            self._head(*script.refusals.popleft())
            return
        script.received.append(raw)
        if not ("id" in message and "method" in message):
            self._head(202)
        else:
            script.sessions.add(session := self.headers["mcp-session-id"] or uuid.uuid4().hex)
            self._head(
                200,
                {"content-type": "text/event-stream", "mcp-session-id": session}
                | script.first_headers,
            )
        if is_call and script.breaks_streams:
            script.handle(raw, script.held_back.append, script.broadcast)
            self.wfile.write(b"id: 7\nretry: 1\ndata:\n\n")
        else:
            script.handle(raw, self._event, script.broadcast)

    def do_GET(self):
        if self._turned_away():
            return
        lines = queue.Queue()
        if self.headers["last-event-id"] == "7":
            for line in [*self.script.held_back, None]:
                lines.put(line)
        else:
            self.script.listeners.append(lines)
        self._head(200, {"content-type": "text/event-stream"})
        for line in iter(lines.get, None):
            self._event(line)

    def do_DELETE(self):
        self.script.sessions.discard(self.headers["mcp-session-id"])
        self._head(200)

    def _turned_away(self, begins=False):
        self.script.headers.append(self.headers)
        if not self.script.admits(self.headers):
            self._head(401)
            said = f"Bad key {self.headers['authorization']}"
        elif not begins and self.headers["mcp-session-id"] not in self.script.sessions:
            self._head(self.script.unknown_session if self.headers["mcp-session-id"] else 400)
            said = "No valid session"
        else:
            return False
        self.wfile.write(json.dumps({"id": None, "error": {"code": 1, "message": said}}).encode())
        return True

    def _head(self, status, headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _event(self, line):
        self.wfile.write(f"event: message\r\ndata: {line}\r\n\r\n".encode())
