"""Runs an example against a gateway, and a PostgreSQL if it needs one. Neither is left behind."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.postgres import throwaway_postgres
from toolcrib import ToolcribError
from toolcrib_worker.testing import LocalGateway


def environment(gateway, database=None, key=None):
    """What points an example at this gateway and this database."""
    return os.environ | {
        "TOOLCRIB_URL": gateway.address,
        "TOOLCRIB_KEY": key or gateway.admin_key,
        "MCP_URL": f"{gateway.http_url}/mcp",
        "DATABASE_URL": database.url if database else "",
    }


def run_demo(example):
    with ExitStack() as stack:
        needs_postgres = "DATABASE_URL" in example.read_text("utf-8")
        print(f"\nRunning {example} on a throwaway database and gateway.\n", flush=True)
        database = stack.enter_context(throwaway_postgres()) if needs_postgres else None
        # Pushed before it starts, so that an interrupt during the start stops it too.
        gateway = stack.push(LocalGateway())
        gateway.start()
        done = subprocess.run([sys.executable, example], env=environment(gateway, database))
        if done.returncode:
            print(f"\nThe example failed. The gateway's log:\n{gateway.log}", file=sys.stderr)
    return done.returncode


if __name__ == "__main__":
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))  # Unwinds the stack.
    try:
        sys.exit(run_demo(Path(sys.argv[1])))
    except (RuntimeError, ToolcribError) as error:
        sys.exit(f"Error: {error}")
