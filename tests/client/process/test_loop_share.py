import asyncio

import pytest

from toolcrib._process.loop_share import LoopShare, current_user


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


async def test_a_user_who_has_had_their_slice_waits_for_others():
    clock, order = Clock(), []
    share = LoopShare(clock)

    async def work(seconds):
        order.append(current_user.get())
        clock.now += seconds

    noisy = [share.run("noisy", work, 0.05) for _ in range(3)]
    await asyncio.gather(*noisy, share.run("quiet", work, 0))
    assert order == ["noisy", "quiet", "noisy", "noisy"]


async def test_paused_work_is_cancelled_where_it_stands():
    clock, ended = Clock(), []
    share = LoopShare(clock)

    async def work():
        try:
            clock.now += 1
            await asyncio.sleep(0)
            ended.append("ran on")
        finally:
            ended.append("cleaned up")

    await share.run("other", asyncio.sleep, 0)
    task = asyncio.create_task(share.run("noisy", work))
    for _ in range(2):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ended == ["cleaned up"]
