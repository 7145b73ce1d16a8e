import asyncio
from contextlib import closing

from toolcrib._process.loop_share import current_user
from toolcrib_server.sharing.thread import FairThread


async def test_a_job_does_not_wait_for_another_users_backlog():
    order = []

    async def job(user):
        current_user.set(user)
        await thread.run(order.append, user)

    with closing(FairThread("test")) as thread:
        await asyncio.gather(*map(job, ["noisy"] * 10 + ["quiet"]))
    assert order.index("quiet") <= 2
