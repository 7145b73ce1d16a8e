"""Searching 10,000 tools, and what a turn with its own pick of toolkits costs.

Run it from the repository's root: `python -m benchmarks.catalog`. It starts a throwaway PostgreSQL
and a gateway, and fails if a turn costs more than three plain calls.
"""

import statistics
import sys
from pathlib import Path

from benchmarks.measuring import milliseconds
from tests.support.postgres import temporary_cluster
from toolcrib_worker.testing import LocalGateway

MANY = Path(__file__).parent / "plugins" / "many.py"
TOOLS = 10_000
ROUNDS = 10
REPEATS = 50
QUERIES = {
    "refund": ".refund.",
    "delete a parcel in shipping v7": "shipping_v7.parcel.delete",
    "many.crm_v3.ticket.export": "crm_v3.ticket.export",
}


def mean(work, *arguments):
    return statistics.fmean(milliseconds(work, *arguments) for _ in range(REPEATS))


def search(crib, query):
    best = crib.tools.list(query=query)[0].path
    if QUERIES[query] not in best:
        sys.exit(f"The best match for {query!r} was {best}.")


def call(scope):
    result = scope.tools.call("db_query", {"sql": "SELECT 1 AS one"})
    if result.raise_for_error().data["rows"] != [{"one": 1}]:
        sys.exit(f"Wrong rows: {result.data}")


def turn(crib, pick):
    with crib.session([pick], inherit=False) as session:
        call(session)


def measure_search(gateway):
    with gateway.client(gateway.add_user("searcher", "admin")) as crib:
        crib.toolkits.configure("many", {"tools": TOOLS})
        first = milliseconds(search, crib, "refund")
        later = [milliseconds(search, crib, query) for query in QUERIES for _ in range(20)]
    print(f"search of {TOOLS:,} tools: {statistics.median(later):.0f} ms; first {first:.0f} ms")


def measure_turns(gateway, database):
    picks = {
        "a saved configuration": {"use": "postgres", "tools": ["db_query"]},
        "repeated settings": {"toolkit": "postgres", "config": database.settings},
    }
    ratios = []
    with gateway.client(session=False) as crib:
        crib.toolkits.configure("postgres", database.settings)
        for name, pick in picks.items():
            # Many in a row, so that a turn pays for all that it sets off.
            rounds = [(mean(call, crib), mean(turn, crib, pick)) for _ in range(ROUNDS)]
            plain, whole = map(statistics.median, zip(*rounds, strict=True))
            ratios.append(whole / plain)
            print(f"turn with {name}: {whole:.2f} ms, {ratios[-1]:.1f} x a call ({plain:.2f} ms)")
    return max(ratios)


def main():
    with temporary_cluster() as cluster, LocalGateway(plugins=[MANY]) as gateway:
        measure_search(gateway)
        sys.exit(measure_turns(gateway, cluster.server) > 3)


if __name__ == "__main__":
    main()
