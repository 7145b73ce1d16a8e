import asyncio
import os
import time

import psutil
import pytest

from toolcrib import UnavailableError
from toolcrib._process.loop_share import current_user
from toolcrib_server.sharing.processes import ProcessPool


@pytest.fixture
async def pool():
    yield (pool := ProcessPool())
    await pool.close()


async def test_jobs_share_one_other_process_which_ends_with_the_pool(pool):
    (pid,) = {await pool.run(30, os.getpid) for _ in range(3)} - {os.getpid()}
    with pytest.raises(ValueError, match="invalid literal"):
        await pool.run(30, int, "x")
    await pool.close()
    assert not psutil.pid_exists(pid)


async def test_a_job_that_overruns_or_dies_costs_only_itself(pool):
    with pytest.raises(TimeoutError):
        await pool.run(0.01, time.sleep, 600)
    with pytest.raises(UnavailableError):
        await pool.run(30, os._exit, 1)
    assert await pool.run(30, len, "abc") == 3


async def test_another_users_job_does_not_wait_for_an_endless_one(pool):
    endless = asyncio.create_task(pool.run(600, time.sleep, 600))
    await asyncio.sleep(0)
    current_user.set("quiet")
    assert await pool.run(30, len, "abc") == 3
    endless.cancel()
    await asyncio.wait([endless])


async def test_only_a_long_text_is_read_in_another_process(pool):
    short, long = "x" * 16_384, "x" * 16_385
    assert await pool.read(str, short) is short
    copy = await pool.read(str, long)
    assert copy == long and copy is not long
