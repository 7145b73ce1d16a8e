"""An MCP server of the 2025 revisions that misbehaves on request. As a program, it speaks stdio.

It imports little, so that it starts at once. SCRIPT in its environment holds its options.
"""

import json
import os
import queue
import sys
import threading
from pathlib import Path

READ = {"readOnlyHint": True}
PATIENCE = 30


def tool(name, annotations=None, **more):
    described = {"name": name, "inputSchema": {"type": "object"}, **more}
    return described | ({"annotations": annotations} if annotations else {})


TOOLS = [
    *(tool(name, READ) for name in ("look", "facts", "open", "ask", "wait", "release", "relist")),
    tool("write"),
]


class Vanish(Exception):
    """End the process, or drop the connection, without an answer."""


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Script:
    """`look` and `write` do as their arguments say: `vanish`, `error`, `result`, `raw`, `size`."""

    def __init__(self, tools=TOOLS, page=100, loop=False, revision="2025-11-25", probe="refuse"):
        self.tools, self.page, self.loop = tools, page, loop
        self.revision, self.probe = revision, probe
        self.received = []
        self.greeting = {}
        self.cursor_of = str
        self._answers = queue.Queue()
        self.released = threading.Semaphore(0)

    def sent(self, method):
        return [each for each in map(json.loads, self.received) if each.get("method") == method]

    def handle(self, raw, send, broadcast):
        """`send` takes what belongs to this request, and `broadcast` what belongs to none."""
        message = json.loads(raw)
        if "method" not in message:
            self._answers.put(message)
        elif "id" in message and (outcome := self._outcome(message, send, broadcast)):
            answer = json.dumps({"jsonrpc": "2.0", **outcome, "id": message["id"]})
            send(answer.replace('"RAW"', str(arguments_of(message).get("raw"))))

    def _outcome(self, message, send, broadcast):
        method, params = message["method"], message.get("params", {})
        if method == "initialize":
            offered = {"tools": {"listChanged": True}}
            return {
                "result": {"protocolVersion": self.revision, "capabilities": offered}
                | self.greeting
            }
        if method == "tools/list":
            start = self.page if params.get("cursor") == "" else int(params.get("cursor", 0))
            end = start + self.page
            cursor = end if end < len(self.tools) else start if self.loop else None
            return {
                "result": {
                    "tools": self.tools[start:end],
                    "nextCursor": cursor and self.cursor_of(cursor),
                }
            }
        if method == "tasks/result":
            return {"result": text(f"{params['taskId']} is done")}
        if method == "tools/call":
            if "task" in params:
                return {"result": {"task": {"taskId": "t1", "status": "working"}}}
            if error := arguments_of(message).get("error"):
                return {"error": error}
            return {"result": self._call(params, arguments_of(message), send, broadcast)}
        if self.probe == "exit":
            raise Vanish
        return self.probe == "refuse" and {"error": {"code": -32601, "message": "Unknown method"}}

    def _call(self, params, given, send, broadcast):
        def say(to, method, about, **more):
            to(json.dumps({"jsonrpc": "2.0", "method": method, "params": about, **more}))

        if given.get("journal"):
            with Path(given["journal"]).open("a") as journal:
                print(params["name"], file=journal)
        if "note" in given:
            token = params["_meta"]["progressToken"]
            report = {"progressToken": token, "progress": 1, "message": given["note"]}
            say(broadcast, "notifications/progress", report)
        if given.get("vanish"):
            raise Vanish
        if params["name"] == "wait":
            self.released.acquire(timeout=PATIENCE)
        if params["name"] == "release":
            self.released.release()
        if params["name"] == "relist":
            self.tools = given["tools"]
            say(broadcast, "notifications/tools/list_changed", {})
        if params["name"] == "open":
            try:
                return text(Path(given["path"]).read_text())
            except OSError as error:
                return text(str(error)) | {"isError": True}
        if params["name"] == "facts":
            facts = {"pid": os.getpid(), "env": dict(os.environ), "received": self.received}
            return {"structuredContent": facts | {"cwd": str(Path.cwd()), "args": sys.argv[1:]}}
        if params["name"] == "ask" or given.get("then_ask"):
            form = {"type": "object", "properties": {"colour": {"type": "string"}}}
            question = {"message": "Which?", "requestedSchema": form}
            method = given.get("method", "elicitation/create")
            say(broadcast if given.get("aside") else send, method, question, id=os.urandom(4).hex())
            return {"structuredContent": self._answers.get(timeout=PATIENCE)}
        if "raw" in given:
            return {"structuredContent": "RAW"}
        return given.get("result", text("x" * given.get("size", 1)))


def arguments_of(message):
    return message.get("params", {}).get("arguments", {})


def main():
    script, lock = Script(**json.loads(os.environ.get("SCRIPT", "{}"))), threading.Lock()

    def send(line):
        with lock:
            print(line, flush=True)

    def handle(line):
        try:
            script.handle(line, send, send)
        except Vanish:
            os._exit(3)

    send("Greetings, which are not JSON.")
    for line in sys.stdin:
        script.received.append(line)
        threading.Thread(target=handle, args=(line,), daemon=True).start()
    os._exit(0)


if __name__ == "__main__":
    main()
