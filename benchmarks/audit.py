"""How quick `toolcrib runs`, `inspect` and `audit` are with a million rows in the audit log.

Run it from the repository's root: `python -m benchmarks.audit`. It fills a store, starts a gateway
on it, and fails if a target is missed.
"""

import argparse
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil

from benchmarks.measuring import conclude
from toolcrib_server.datadir import STORE_FILE
from toolcrib_worker.testing import LocalGateway

USERS = 20
CALLS_A_RUN = 20
LONG_RUN_EVERY = 10
"""One row in so many belongs to a single run, the long one."""
REQUESTS = 100
TARGET_MS = 100
FILTER_MS = 1000

_ROWS = """
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :rows),
calls AS (
    -- A thousand runs go on at once, so that the rows of each lie far apart.
    SELECT n, iif(n % :every, n / (1000 * :calls) * 1000 + n % 1000, 0) AS run FROM numbers
)
INSERT INTO audit (
    at, duration_ms, kind, user_id, user, actor, role, subject, arguments, outcome, detail,
    run_id, session_id, call_id, approval_id, approver, outcome_unknown, replayed
)
SELECT :now - (:rows - n) * 0.1, 2.5, 'call', users.id, users.name, '', 'agent',
    iif(n % 20000 = 7, 'shop.refund', 'shop.db_query'),
    '{"sql": "SELECT id, total FROM orders WHERE customer_id = $1", "params": [' || n || ']}',
    iif(n % 20000 = 9, 'DENIED', 'ok'), '', 'run' || run, '', 'call' || n, '', '', 0, 0
FROM calls CROSS JOIN users ON users.name = 'user' || (run % :users)
"""
_RUNS = """
INSERT INTO runs (id, user_id, user, started_at, last_at, calls, failures)
SELECT run_id, user_id, user, min(at), max(at), count(*), 0 FROM audit WHERE kind = 'call'
GROUP BY run_id, user_id
"""


def fill(path, rows):
    """Write the rows straight to the store. Returns the ids of the ordinary runs."""
    sizes = {"rows": rows, "users": USERS, "calls": CALLS_A_RUN, "every": LONG_RUN_EVERY}
    with closing(sqlite3.connect(path)) as store, store:
        store.execute(_ROWS, sizes | {"now": time.time()})
        store.execute(_RUNS)
        return [run for (run,) in store.execute("SELECT id FROM runs WHERE id != 'run0'")]


def timings(work, times):
    """Milliseconds for each of so many tries, none of which may come back empty."""
    for _ in range(times):
        began = time.perf_counter()
        assert work()
        yield (time.perf_counter() - began) * 1000


def command(gateway, *arguments):
    env = os.environ | {"TOOLCRIB_URL": gateway.address, "TOOLCRIB_KEY": gateway.admin_key}
    return subprocess.check_output(
        [sys.executable, "-m", "toolcrib", *arguments], env=env, stderr=subprocess.DEVNULL
    )


def exporting(gateway, *filters):
    """The most memory, in MB, that `toolcrib audit` takes."""
    env = os.environ | {"TOOLCRIB_URL": gateway.address, "TOOLCRIB_KEY": gateway.admin_key}
    words = [sys.executable, "-m", "toolcrib", "audit", "--format", "csv", *filters]
    peak = 0
    with (
        psutil.Popen(words, env=env, stdout=subprocess.PIPE) as export,
        suppress(psutil.NoSuchProcess),
    ):
        while export.stdout.read(1 << 20):
            peak = max(peak, export.memory_info().rss)
    return peak / 1e6


def measure(gateway, admin, agent, runs, rows):
    """Yields each line of the report, and whether it meets the target."""
    dice = random.Random(1)
    for what, work in {
        "the latest 20 runs of all users": lambda: admin.runs.list(limit=20),
        "the latest 20 runs of one user, for an admin": lambda: admin.runs.list(
            limit=20, user="user3"
        ),
        "a user's own latest 20 runs": lambda: agent.runs.list(limit=20),
        f"a run of {CALLS_A_RUN} calls": lambda: admin.runs.inspect(dice.choice(runs)),
        "one call": lambda: admin.runs.find_call(f"call{dice.randrange(rows)}"),
        "the first 100 rows of the long run": lambda: agent.runs.entries(run_id="run0", limit=100),
    }.items():
        taken = list(timings(work, REQUESTS))
        slow = statistics.quantiles(taken, n=20)[-1]
        yield (
            f"{what}: median {statistics.median(taken):.1f} ms, p95 {slow:.1f} ms",
            slow < TARGET_MS,
        )
    day = {"since": time.time() - rows * 0.06, "until": time.time() - rows * 0.03}
    for filters in ({"user": "user3"}, {"tool": "shop.refund"}, {"outcome": "DENIED"}, day):
        taken = max(timings(lambda filters=filters: admin.runs.entries(limit=100, **filters), 5))
        yield f"100 rows by {' and '.join(filters)}: {taken:.0f} ms at most", taken < FILTER_MS
    for filters in ({"tool": "refund"}, {"grep": f"[{rows - 1}]"}):
        taken = max(timings(lambda filters=filters: admin.runs.entries(**filters), 3))
        yield f"a scan for {filters}: {taken:.0f} ms at most", True
    for words in (["--version"], ["runs"], ["inspect", dice.choice(runs)], ["inspect", "run0"]):
        taken = statistics.median(timings(lambda words=words: command(gateway, *words), 5))
        yield f"`toolcrib {' '.join(words)}`, from start to exit: median {taken:.0f} ms", True
    few, every = (exporting(gateway, *words) for words in (["--user", "user3"], []))
    yield (
        f"a CSV export's peak: {few:.0f} MB for a twentieth, {every:.0f} MB for all",
        every < few * 1.2,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with LocalGateway() as gateway:
        keys = [gateway.add_user(f"user{n}") for n in range(USERS)]
        gateway.stop()
        runs = fill(store := gateway.data_dir / STORE_FILE, rows)
        print(f"{rows:,} rows in {len(runs) + 1:,} runs: {store.stat().st_size / 1e6:.0f} MB")
        print(f"the long run, run0, has {rows // LONG_RUN_EVERY:,} of them")
        gateway.start()
        with (
            gateway.client(session=False) as admin,
            gateway.client(keys[0], session=False) as agent,
        ):
            checks = list(measure(gateway, admin, agent, runs, rows))
    conclude(checks)


if __name__ == "__main__":
    main()
