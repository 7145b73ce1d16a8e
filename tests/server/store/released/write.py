"""Have the installed release fill a store, and dump it for test_released.py.

At a release, with that release installed: `python write.py [URL OF AN EMPTY POSTGRESQL DATABASE]`.
The keys in the dumps open nothing else.
"""

import base64
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from toolcrib_worker.testing import LocalGateway

HERE = Path(__file__).parent
ADMIN_KEY = "released-admin-key-0123456789abcdef0123456789"
CODE, ITEM, PICTURE = "the-safes-code", "Zoë's ring", bytes(range(256))


def gateway_on(url, **options):
    config = {"audit_days": 0, "providers": {"notes": {"kind": "api_key"}}}
    env = {
        "TOOLCRIB_SECRET_KEY": base64.b64encode(bytes(range(32))).decode(),
        "TOOLCRIB_ADMIN_KEY": ADMIN_KEY,
    }
    store = {"store": url} if url else {}
    return LocalGateway(plugins=[HERE / "safe.py"], config=config | store, env=env, **options)


def fill(gateway):
    """Returns ana's key."""
    with gateway.client(ADMIN_KEY, session=False) as admin:
        key = admin.admin.add_user("ana", "agent")
        admin.admin.add_host_token("rack", ["safe"])
        admin.toolkits.configure(
            "safe", {"room": "hall", "code": CODE}, name="hall", scope="operator"
        )
        with gateway.client(key, session=False) as ana:
            ana.toolkits.configure("safe", {"room": "attic", "code": CODE}, name="attic")
            ana.resources.add("ring.bin", PICTURE)
            ana.resources.add("returns.md", "Refunds take 14 days.")
            ana.prompts.add("greeting", "Hello, {{name}}.")
            ana.connections.set_api_key("notes", "the-notes-key")
            asked = ana.tools.call("attic.swap", {"item": ITEM}, run_id="evening")
            admin.approvals.approve(asked.approval_id)
            ana.tools.call("attic.swap", {"item": ITEM}, run_id="evening").raise_for_error()
            with ana.session(record=True) as recording:
                recording.tools.call("hall.opens", {"code": CODE}, run_id="recorded")
    return key


def dump(url, folder):
    if not url:
        with closing(sqlite3.connect(next(folder.glob("*.db")))) as store:
            return list(store.iterdump())
    text = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith(("--", "\\"))]


if __name__ == "__main__":
    url = "".join(sys.argv[1:])
    with gateway_on(url) as gateway:
        key = fill(gateway)
        gateway.stop()
        lines = [f"-- ana: {key}", *dump(url, gateway.data_dir), ""]
    name = f"{version('toolcrib')}.{'postgres' if url else 'sqlite'}.sql"
    (HERE / name).write_text("\n".join(lines), "utf-8")
