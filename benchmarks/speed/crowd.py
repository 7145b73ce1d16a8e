"""Filling a gateway with 10,000 tools, 1,000 sessions and a million audit rows."""

import contextlib

from benchmarks.audit import USERS, fill
from toolcrib_server.datadir import STORE_FILE

TOOLS, SESSIONS, AUDIT_ROWS = 10_000, 1000, 1_000_000


@contextlib.contextmanager
def crowded(server):
    gateway = server.gateway
    for number in range(USERS):
        gateway.add_user(f"user{number}")
    fill(gateway.data_dir / STORE_FILE, AUDIT_ROWS)
    with gateway.client() as admin, gateway.client(server.key) as caller:
        assert admin.toolkits.configure("many", {"tools": TOOLS}, scope="operator").status == "ok"
        sessions = [caller.session() for _ in range(SESSIONS)]
        for session in sessions:
            session.tools.call("plain.echo", {"message": "hello"}).raise_for_error()
        yield server
