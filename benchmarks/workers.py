"""What a worker costs: the time to its first answer, and its memory.

Run it from the repository's root: `python -m benchmarks.workers`. It starts a throwaway PostgreSQL
and two gateways in turn, and fails if a target is missed.
"""

import statistics
import sys
import time

import psutil

from benchmarks.measuring import conclude, family, memory_mb
from tests.support.postgres import temporary_cluster
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

LIVE_WORKERS = 200
STARTS = 30
ROLES = {"roles": {"local": {"allow": ["*"], "hosts": ["127.0.0.1"]}}}


def first_answer(gateway, database, user):
    """Milliseconds from a new user's configure to the result of their first query."""
    with gateway.client(gateway.add_user(user, "local"), session=False) as crib:
        crib.toolkits.list()
        began = time.perf_counter()
        reply = crib.toolkits.configure("postgres", database.settings)
        result = crib.tools.call("db_query", {"sql": "SELECT 1 AS one"})
        elapsed = time.perf_counter() - began
    if reply.status != "ok" or result.raise_for_error().data["rows"] != [{"one": 1}]:
        sys.exit(reply.message)
    return elapsed * 1000


def main():
    with temporary_cluster(max_connections=LIVE_WORKERS + 50) as cluster:
        database = cluster.server
        by_exec = ROLES | {"plugins": [{"name": "postgres", "fork": False}]}
        with LocalGateway(config=by_exec) as gateway:
            slow = statistics.median(
                first_answer(gateway, database, f"u{n}") for n in range(STARTS)
            )
        with LocalGateway(config=ROLES) as gateway, gateway.client() as admin:
            eventually(lambda: len(family(gateway.pid)) == 3)  # Its templates have ended.
            idle = memory_mb(family(gateway.pid))
            times = [first_answer(gateway, database, f"u{n}") for n in range(LIVE_WORKERS)]
            workers = [psutil.Process(worker.pid) for worker in admin.admin.workers()]
            each = memory_mb(workers) / len(workers)
    quick = statistics.median(times[:STARTS])
    all_live = len(workers) == LIVE_WORKERS
    checks = [
        (f"first answer: {quick:.0f} ms forked, {slow:.0f} ms by exec", slow / quick >= 10),
        (f"{len(workers)} live workers: {each:.1f} MB PSS each", all_live and each <= 15),
        (f"an idle serve: {idle:.0f} MB PSS in all", idle <= 140),
    ]
    conclude(checks)


if __name__ == "__main__":
    main()
