import asyncio
from contextlib import closing

from toolcrib._process.loop_share import current_user
from toolcrib_server.library.search import Searcher


async def test_a_search_does_not_wait_for_another_users_backlog():
    order = []

    async def job(user):
        current_user.set(user)
        await searcher._run(order.append, user)

    with closing(Searcher(None)) as searcher:
        await asyncio.gather(*map(job, ["noisy"] * 10 + ["quiet"]))
    assert order.index("quiet") <= 2
