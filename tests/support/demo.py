"""`make demo`: the cookbook, against a PostgreSQL and a gateway that leave nothing behind."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.postgres import throwaway_postgres
from toolcrib import ToolcribError
from toolcrib_worker.testing import LocalGateway

COOKBOOK = Path(__file__).parents[2] / "examples" / "cookbook.py"


def environment(gateway, database, key=None):
    """What points an example at this gateway and this database."""
    return os.environ | {
        "TOOLCRIB_URL": gateway.address,
        "TOOLCRIB_KEY": key or gateway.admin_key,
        "MCP_URL": f"{gateway.http_url}/mcp",
        "DATABASE_URL": database.url,
    }


def run_demo():
    with ExitStack() as stack:
        print("Starting a throwaway PostgreSQL and a gateway.", flush=True)
        database = stack.enter_context(throwaway_postgres())
        # Pushed before it starts, so that an interrupt during the start stops it too.
        gateway = stack.push(LocalGateway())
        gateway.start()
        done = subprocess.run([sys.executable, COOKBOOK], env=environment(gateway, database))
        if done.returncode:
            print(f"\nThe cookbook failed. The gateway's log:\n{gateway.log}", file=sys.stderr)
    print("\nThe gateway and the database are stopped and removed.")
    return done.returncode


if __name__ == "__main__":
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))  # Unwinds the stack.
    try:
        sys.exit(run_demo())
    except (RuntimeError, ToolcribError) as error:
        sys.exit(f"Error: {error}")
