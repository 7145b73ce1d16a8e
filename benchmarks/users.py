"""5,000 users with a database configuration each, 300 of them active, and room for 200 workers.

Run it from the repository's root: `python -m benchmarks.users`. It fails if any call does.
"""

import argparse
import asyncio
import random
import time
from collections import Counter

import uvloop

from benchmarks.measuring import family, memory_mb, percentile
from benchmarks.speed import table
from tests.support.postgres import temporary_cluster
from toolcrib import AsyncClient
from toolcrib_worker.testing import LocalGateway

MAX_WORKERS = 200
CONFIG = {
    "limits": {"max_workers": MAX_WORKERS},
    "roles": {
        "backend": {"act_as": "customer"},
        "customer": {"allow": ["*"], "hosts": ["127.0.0.1"]},
    },
}
CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
BACKEND = "SELECT pg_backend_pid() AS backend, * FROM people WHERE id = $1"


async def enrol(crib, database, users):
    waiting = iter(range(users))

    async def some():
        for number in waiting:
            user = crib.as_user(f"customer-{number}")
            reply = await user.toolkits.configure("postgres", database.settings)
            assert reply.status == "ok", reply.message

    await asyncio.gather(*(some() for _ in range(4)))


class Visits:
    """A user comes, makes three calls, and is away for a while. A new connection is a cold call."""

    def __init__(self, crib, options):
        self.cold, self.warm, self.failures = [], [], Counter()
        self._crib = crib
        self._pause = options.pause
        self._end = time.monotonic() + options.seconds

    async def of(self, number):
        user, dice, backends = (
            self._crib.as_user(f"customer-{number}"),
            random.Random(number),
            set(),
        )
        while (pause := dice.expovariate(1 / self._pause)) + time.monotonic() < self._end:
            await asyncio.sleep(pause)
            for _ in range(3):
                person, began = table.ONE_ROW.pick(), time.perf_counter()
                result = await user.tools.call("db_query", {"sql": BACKEND, "params": [person]})
                milliseconds = (time.perf_counter() - began) * 1000
                if not result.success:
                    self.failures[result.error] += 1
                    continue
                table.ONE_ROW.check(person, result.data_json.encode())
                backend = result.data["rows"][0]["backend"]
                (self.warm if backend in backends else self.cold).append(milliseconds)
                backends.add(backend)


async def run(gateway, database, options):
    async with AsyncClient(gateway.address, gateway.add_user("app", "backend")) as crib:
        began = time.monotonic()
        await enrol(crib, database, options.users)
        print(f"{options.users:,} users configured in {time.monotonic() - began:.0f} s")
        visits, connections = Visits(crib, options), 0
        active = asyncio.gather(*map(visits.of, range(options.active)))
        while not active.done():
            connections = max(
                connections, (await asyncio.to_thread(database.run, CONNECTIONS))[0][0]
            )
            await asyncio.wait([active], timeout=1)
        await active
    for name, times in (("cold", sorted(visits.cold)), ("warm", sorted(visits.warm))):
        middle, tail = percentile(times, 0.5), percentile(times, 0.99)
        print(f"{len(times):,} {name} calls: p50 {middle:.1f} ms, p99 {tail:.0f} ms")
    with gateway.client() as admin:
        workers = len(admin.admin.workers())
    print(f"{workers} workers of {MAX_WORKERS}. At the cap, each cold call evicts one.")
    processes = family(gateway.pid)
    print(f"PSS: {memory_mb(processes):,.0f} MB, the gateway's {memory_mb(processes[:1]):.0f} MB")
    print(f"at most {connections} database connections; {visits.failures.total()} failed calls")
    return visits.failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=5000)
    parser.add_argument("--active", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--pause", type=float, default=15, help="a user's mean time between visits")
    options = parser.parse_args()
    with temporary_cluster() as cluster, LocalGateway(config=CONFIG) as gateway:
        cluster.server.run(table.CREATE)
        if failures := uvloop.run(run(gateway, cluster.server, options)):
            raise SystemExit(failures.most_common(5))


if __name__ == "__main__":
    main()
