"""An editor that writes its own lines, so that a test sees exactly what the bridge relays."""

import itertools
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading

from tests.support.waiting import PATIENCE

MODERN, LEGACY = "2026-07-28", "2025-11-25"
TOOLCRIB = [sys.executable, "-m", "toolcrib"]
INFO = {"name": "editor", "version": "1"}


def environment(**added):
    return {k: v for k, v in os.environ.items() if not k.startswith("TOOLCRIB_")} | added


class Editor:
    def __init__(self, *arguments, revision=MODERN, env=(), cwd=None):
        self.revision = revision
        self.unread = []
        """What came while something else was waited for."""
        self._ids = itertools.count(1)
        self._lines = queue.Queue()
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*TOOLCRIB, "mcp", *map(str, arguments)],
            env=environment(**dict(env)),
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        self._reader = threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)])
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            assert self.close() == 0
            assert "Traceback" not in self.log, self.log
        finally:
            self.process.kill()
            self._reader.join()
            self.process.stdout.close()
            self._errors.close()

    @property
    def log(self):
        self._errors.seek(0)
        return self._errors.read()

    def close(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def write(self, line):
        self.process.stdin.write((line if isinstance(line, bytes) else line.encode()) + b"\n")
        self.process.stdin.flush()

    def send(self, **members):
        self.write(json.dumps({"jsonrpc": "2.0", **members}))

    def read(self, **wanted):
        """The first message with these members, as text and as a value."""
        for at in itertools.count():
            if at == len(self.unread):
                try:
                    self.unread.append(self._lines.get(timeout=PATIENCE).decode())
                except queue.Empty:
                    raise AssertionError(f"no {wanted} in {self.unread}\n{self.log}") from None
            body = json.loads(self.unread[at])
            if isinstance(body, list) and not wanted:
                return self.unread.pop(at), body
            if all(body.get(key) == value for key, value in wanted.items()):
                return self.unread.pop(at), body
        return None

    def params(self, **params):
        meta = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        return params | {"_meta": meta} if self.revision == MODERN else params

    def begin(self, method, **params):
        self.send(id=(request_id := next(self._ids)), method=method, params=self.params(**params))
        return request_id

    def reply_to(self, request_id):
        return self.read(id=request_id, method=None)[1]

    def ask(self, method, **params):
        reply = self.reply_to(self.begin(method, **params))
        assert "result" in reply, reply
        return reply["result"]

    def greet(self):
        """Do what an editor does first, which includes asking to hear of changed tools."""
        if self.revision == MODERN:
            self.begin("subscriptions/listen", notifications={"toolsListChanged": True})
            self.read(method="notifications/subscriptions/acknowledged")
        else:
            offered = {"elicitation": {}}
            self.ask("initialize", protocolVersion=LEGACY, capabilities=offered, clientInfo=INFO)
            self.send(method="notifications/initialized")
        return self

    def tools(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["tools"]}

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)

    def rows(self, sql, name="postgres"):
        result = self.call(f"{name}__db_query", sql=sql)
        assert not result.get("isError"), result
        return result["structuredContent"]["rows"]
