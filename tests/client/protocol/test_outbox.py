import asyncio

from hypothesis import given
from hypothesis import strategies as st

from toolcrib._protocol.outbox import FULL_BYTES, Outbox


async def drain(sizes):
    outbox = Outbox()
    for size in sizes:
        outbox.put(size, size)
    outbox.close()
    batches = [batch async for batch in outbox.batches()]
    assert outbox.backlog == 0
    return batches


async def waiting(awaitable):
    """A task that has run as far as it can, and has not finished."""
    task = asyncio.ensure_future(awaitable)
    await asyncio.sleep(0)
    assert not task.done()
    return task


@given(st.lists(st.integers(0, 2 * FULL_BYTES), max_size=20))
def test_items_leave_in_order_and_only_a_lone_item_overfills_a_batch(sizes):
    batches = asyncio.run(drain(sizes))
    assert [size for batch in batches for size in batch] == sizes
    assert all(len(batch) == 1 or 0 <= sum(batch) <= FULL_BYTES for batch in batches)


async def test_what_is_waiting_travels_together_up_to_a_count():
    assert [len(batch) for batch in await drain([0] * 1200)] == [512, 344, 172, 86, 43, 21, 16, 6]


async def test_work_that_is_ready_joins_a_batch_if_more_is_to_come():
    outbox = Outbox(lambda: True)
    first = await waiting(anext(outbox.batches()))
    for item in "abc":
        outbox.put(item)
        await asyncio.sleep(0)
    assert await first == ["a", "b", "c"]


async def test_a_lone_item_does_not_wait_for_company():
    outbox = Outbox()
    first = await waiting(anext(outbox.batches()))
    outbox.put("a")
    assert await first == ["a"]


async def test_a_producer_waits_until_the_batch_is_written_not_just_taken():
    outbox = Outbox()
    outbox.put("a", 1000)
    batches = outbox.batches()
    await anext(batches)
    producer = await waiting(outbox.wait_below(1000))
    writer = await waiting(anext(batches, None))
    await producer
    outbox.close()
    assert await writer is None


async def test_closing_frees_producers_and_drops_later_items():
    outbox = Outbox()
    outbox.put("kept", 1000)
    producer = await waiting(outbox.wait_below(1))
    outbox.close()
    await producer
    outbox.put("dropped")
    assert [batch async for batch in outbox.batches()] == [["kept"]]


async def test_in_a_long_backlog_an_item_passes_those_of_other_users_alone():
    outbox = Outbox()
    for item, user in [("hello", None), ("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")]:
        outbox.put(item, 2**20, user)
    outbox.close()
    order = [item async for batch in outbox.batches() for item in batch]
    assert order == ["hello", "b1", "b2", "a1", "a2"]
