"""A gateway with rules, bound parameters and previews, and a webhook that it posts to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DESK = Path(__file__).parent / "plugins" / "desk.py"
RULES = [
    {
        "tools": "desk.refund",
        "when": "args.amount > 500",
        "then": "deny",
        "message": "Write to us.",
    },
    {"tools": "desk.refund", "when": "args.amount <= 20", "then": "allow", "limit": "3/day"},
    {"tools": "desk.mine", "when": "args.count > 100", "then": "ask", "name": "bulk"},
]
CONFIG = {
    "toolkits": [{"toolkit": "desk"}],
    "roles": {"backend": {"act_as": "customer"}, "customer": {"allow": "desk.*", "rules": RULES}},
}


@contextmanager
def webhook():
    """Keeps what it accepts in `received`. It answers with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["content-length"])), server.status
            kept = server.received if status == 200 else server.refused
            kept.append((self.headers, body, json.loads(body)))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.received, server.refused = 200, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
