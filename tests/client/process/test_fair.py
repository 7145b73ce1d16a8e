import asyncio

from hypothesis import given
from hypothesis import strategies as st

from toolcrib._process.fair import FairQueue, FairSemaphore


async def settle():
    for _ in range(3):
        await asyncio.sleep(0)


async def queued(slots, *users):
    tasks = [asyncio.create_task(slots.acquire(user)) for user in users]
    await settle()
    return tasks


async def test_a_lone_user_takes_every_slot_and_none_of_the_reserve():
    tasks = await queued(FairSemaphore(4, reserve=2), *"aaaaa")
    assert [task.done() for task in tasks] == [True] * 4 + [False]


async def test_a_free_slot_goes_to_the_user_who_holds_the_fewest():
    slots = FairSemaphore(4)
    noisy = await queued(slots, *"a" * 100)
    quiet = await queued(slots, *"bbb")
    for _ in range(2):
        slots.release("a")
    await settle()
    assert [task.done() for task in quiet] == [True, True, False]
    assert sum(task.done() for task in noisy) == 4


async def test_when_nothing_moves_each_other_user_borrows_one_slot_until_the_reserve_is_out():
    slots = FairSemaphore(2, reserve=2)
    *_, third, b, b_again, c, d = await queued(slots, *"aaabbcd")
    await asyncio.gather(b, c)
    assert not (third.done() or b_again.done() or d.done())
    slots.release("c")
    await d


async def test_a_cancelled_wait_leaves_no_slot_taken():
    slots = FairSemaphore(1)
    _, granted, waiting, last = await queued(slots, *"abcd")
    waiting.cancel()
    slots.release("a")
    granted.cancel()
    await last
    assert slots.waiting("c") == 0


@given(st.lists(st.sampled_from("abcdefghijkl")))
def test_every_item_comes_out_once_and_in_its_users_order(users):
    queue = FairQueue(lambda: None)
    for number, user in enumerate(users):
        queue.push(user, number)
    served = [queue.pop() for _ in users]
    assert len(queue) == 0
    assert sorted(served, key=lambda pair: pair[0]) == sorted(zip(users, range(len(users))))  # noqa: B905
    assert {user for user, _ in served[: len(set(users))]} == set(users)
