"""A support desk, under the toolcrib.yaml beside this file. `make support-desk` runs it.

It makes the table of shop.sql in the empty database that DATABASE_URL names.
"""

import json
import os
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psycopg

from toolcrib_worker.testing import LocalGateway

HERE = Path(__file__).parent
posted = queue.Queue()


class Chat(BaseHTTPRequestHandler):
    """Stands in for the channel where approvers are told."""

    def do_POST(self):
        posted.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def show(what, result):
    print(f"{what}: {result.data['rows'] if result.success else result.error}")
    return result


def serve_customer(backend, lead):
    ana = backend.as_user("1")  # The backend has signed her in, and gives her id.

    def refund(order, amount):
        return ana.tools.call("desk.refund", {"order": order, "amount": amount})

    show("Her orders", ana.tools.call("desk.my_orders"))
    show("As somebody else", ana.tools.call("desk.my_orders", {"me": 2}))
    show("Somebody else's order", refund(319, 5))
    show("A small refund", refund(317, 5))
    show("A very large one", refund(317, 2000))
    waiting = show("One between", refund(317, 100))

    print("The lead is told:", posted.get(timeout=30)["text"])
    print("The lead sees:", lead.approvals.get(waiting.approval_id).preview)
    lead.approvals.approve(waiting.approval_id)
    show("Once approved", refund(317, 100))


def main():
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        database.execute((HERE / "shop.sql").read_text())
    chat = HTTPServer(("127.0.0.1", 0), Chat)
    threading.Thread(target=chat.serve_forever, daemon=True).start()
    env = {"WEBHOOK_URL": f"http://127.0.0.1:{chat.server_port}"}
    with LocalGateway(arguments=[f"--config={HERE / 'toolcrib.yaml'}"], env=env) as gateway:
        key = gateway.add_user("shop", "backend")
        with gateway.client(key) as backend, gateway.client() as lead:
            serve_customer(backend, lead)


if __name__ == "__main__":
    main()
