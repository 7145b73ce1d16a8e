"""A million rows as JSON: through `db_stream`, and by a plain psycopg loop."""

import hashlib
import time
from dataclasses import dataclass

import orjson
from psycopg.rows import dict_row

from benchmarks.measuring import cpu_seconds, family, memory_mb
from benchmarks.speed.load import Sample
from benchmarks.speed.table import ROWS, Work

MILLION = Work("stream", "SELECT people.* FROM generate_series(1, 10), people", 10 * ROWS)

_digests = set()


def _finish(digest, began):
    """Rows a second. Both ways must write the same bytes."""
    _digests.add(digest.digest())
    assert len(_digests) == 1, "The two streams differ."
    return Sample(MILLION.rows / (time.perf_counter() - began))


@dataclass
class PsycopgLoop:
    database: object

    async def sample(self, work, callers, seconds):
        digest = hashlib.sha1()
        with self.database.connect() as connection:
            connection.execute("SET timezone = 'UTC'")
            began = time.perf_counter()
            with (
                connection.transaction(),
                connection.cursor("rows", row_factory=dict_row) as cursor,
            ):
                cursor.execute(work.sql)
                while rows := cursor.fetchmany(1000):
                    digest.update(orjson.dumps(rows, default=str)[1:-1] + b",")
        return _finish(digest, began)


@dataclass
class DbStream:
    server: object

    async def sample(self, work, callers, seconds):
        gateway, digest = self.server.gateway, hashlib.sha1()
        processes = family(gateway.pid)
        with gateway.client(self.server.key) as crib:
            cpu, began = cpu_seconds(processes), time.perf_counter()
            with crib.tools.stream("postgres.db_stream", {"sql": work.sql}) as events:
                for event in events:
                    rows = event.data_json.partition('"rows":[')[2].rpartition("]")[0]
                    digest.update(rows.encode() + b",")
            events.result.raise_for_error()
        sample = _finish(digest, began)
        sample.cpu_us = (cpu_seconds(processes) - cpu) / work.rows * 1e6
        sample.memory_mb = memory_mb(processes)
        return sample
