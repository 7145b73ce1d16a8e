import asyncio
import contextlib

import psutil
import psycopg
import pytest

from tests.support.postgres import temporary_cluster
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


async def test_the_next_call_works_after_a_backend_is_killed():
    def answers():
        with contextlib.suppress(psycopg.OperationalError):
            return cluster.server.run("SELECT 1")

    with temporary_cluster() as cluster, LocalGateway() as gateway, gateway.client() as crib:
        crib.toolkits.configure("postgres", cluster.server.settings)

        def query(sql):
            return crib.tools.call("postgres.db_query", {"sql": sql}, timeout=20)

        sql = "SELECT pg_backend_pid() AS pid, pg_sleep(0.3)::text"
        results = await asyncio.gather(*(asyncio.to_thread(query, sql) for _ in range(4)))
        backends = [psutil.Process(result.data["rows"][0]["pid"]) for result in results]
        backends[0].kill()
        eventually(lambda: not any(backend.is_running() for backend in backends))
        eventually(answers)
        assert [query("SELECT 1").error for _ in backends] == [None] * 4
