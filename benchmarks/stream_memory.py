"""How much the gateway and the worker grow while db_stream carries 5 million rows.

Run it from the repository's root: `python -m benchmarks.stream_memory`. It starts a throwaway
PostgreSQL and a gateway, and fails if either process grows by 100 MB or more.
"""

import argparse
import sys
import threading
import time
from contextlib import contextmanager

import psutil

from benchmarks.measuring import MB
from tests.support.postgres import throwaway_postgres
from toolcrib_worker.testing import LocalGateway

TARGET = 100 * MB
SAMPLE_SECONDS = 0.01
SQL = """
SELECT n AS id, md5(n::text) AS name, n * 0.01 AS total,
       timestamptz '2024-01-01' + n * interval '1 second' AS created
FROM (SELECT generate_series(1, $1::int) AS n) numbers
"""


@contextmanager
def peak_memory(processes):
    """Yields the highest resident size that each process has had, kept up to date by a thread."""
    peaks = {name: process.memory_info().rss for name, process in processes.items()}
    done = threading.Event()

    def sample():
        while not done.wait(SAMPLE_SECONDS):
            for name, process in processes.items():
                peaks[name] = max(peaks[name], process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()


def read(crib, rows, stall):
    """Read every row, stopping once part way. Returns the bytes of JSON."""
    count = size = 0
    with crib.tools.stream("db_stream", {"sql": SQL, "params": [rows]}, timeout=600) as events:
        for event in events:
            size += len(event.data_json)
            count += len(event.data["rows"])
            if stall and count > rows // 10:
                time.sleep(stall)
                stall = 0
    events.result.raise_for_error()
    if count != rows:
        sys.exit(f"{count:,} rows arrived, of {rows:,}.")
    return size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--stall", type=float, default=10, help="seconds that the reader stops for")
    options = parser.parse_args()

    with throwaway_postgres() as database, LocalGateway() as gateway, gateway.client() as crib:
        reply = crib.toolkits.configure("postgres", database.settings)
        if reply.status != "ok":
            sys.exit(reply.message)
        (worker,) = [worker for worker in crib.admin.workers() if worker.toolkit == "postgres"]
        processes = {"gateway": psutil.Process(gateway.pid), "worker": psutil.Process(worker.pid)}
        with peak_memory(processes) as peaks:
            before, started = dict(peaks), time.monotonic()
            size = read(crib, options.rows, options.stall)
            seconds = time.monotonic() - started

    print(
        f"{options.rows:,} rows, {size / MB:.0f} MB of JSON, in {seconds:.0f} s, "
        f"of which the reader stalled for {options.stall:g} s"
    )
    growth = {name: peaks[name] - before[name] for name in processes}
    for name, grown in growth.items():
        print(f"{name:8} {before[name] / MB:4.0f} MB before, grew by {grown / MB:5.1f} MB")
    if max(growth.values()) >= TARGET:
        sys.exit(f"The target is growth of under {TARGET // MB} MB each.")


if __name__ == "__main__":
    main()
