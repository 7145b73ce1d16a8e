"""What only `AsyncClient` does: calls that share a stream, and cancelling by task."""

import asyncio
from pathlib import Path

import pytest

from toolcrib import AsyncClient, InvalidRequestError, UnavailableError
from toolcrib._client.aio import pipeline
from toolcrib._protocol.limits import MIB
from toolcrib_worker.testing import LocalGateway

KIT = Path(__file__).parents[2] / "plugins" / "client_kit.py"


@pytest.fixture
async def crib(gateway, key):
    async with AsyncClient(gateway.address, key) as opened:
        yield opened


@pytest.fixture
def batches(monkeypatch):
    """The number of calls in each message that is sent."""
    sizes, pack = [], pipeline._Stream.pack

    def counting(stream, call_ids):
        message = pack(stream, call_ids)
        sizes.append(len(message.calls))
        return message

    monkeypatch.setattr(pipeline._Stream, "pack", counting)
    return sizes


def mirror(crib, value):
    return crib.tools.call("demo.mirror", {"value": value})


async def test_waiting_calls_share_messages(crib, batches):
    results = await asyncio.gather(*(mirror(crib, n) for n in range(200)))
    assert [result.data for result in results] == list(range(200))
    assert batches == [100, 50, 25, 16, 9]


async def test_large_calls_are_split_over_messages(crib, batches):
    results = await asyncio.gather(*(mirror(crib, str(n) * MIB) for n in range(8)))
    assert [result.data[-1] for result in results] == list("01234567")
    assert batches == [1] * 8


async def test_a_refused_call_does_not_fail_its_neighbours(crib, end_session):
    async with crib.session() as ended:
        end_session(ended.id)
        results = await asyncio.gather(mirror(ended, 1), mirror(crib, 2), return_exceptions=True)
    assert (results[0].reason, results[1].data) == ("SESSION_EXPIRED", 2)


@pytest.mark.parametrize("on_event", [None, repr])
async def test_cancelling_a_task_cancels_its_tool_alone(crib, held, on_event):
    cancelled = asyncio.create_task(crib.tools.call("demo.hold", held.arguments, on_event=on_event))
    neighbour = asyncio.create_task(crib.tools.call("demo.hold", held.arguments))
    await asyncio.to_thread(held.wait_for, "started", "started")
    cancelled.cancel()
    await asyncio.to_thread(held.wait_for, "started", "started", "cancelled")
    held.release()
    assert (await neighbour).success
    assert cancelled.cancelled()


async def test_a_call_that_is_cancelled_before_it_leaves_is_never_sent(crib, batches):
    call = asyncio.create_task(mirror(crib, 1))
    await asyncio.sleep(0)  # It is queued now, behind the stream's opening.
    call.cancel()
    assert (await mirror(crib, 2)).data == 2
    assert sum(batches) == 1


async def test_on_event_may_be_async(crib):
    events = asyncio.Queue()
    await crib.tools.call("demo.report", on_event=events.put)
    assert events.qsize() == 4


async def test_another_event_loop_is_refused(crib):
    await mirror(crib, 1)
    for use in (crib.tools.list, lambda: mirror(crib, 2)):
        with pytest.raises(InvalidRequestError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, asyncio.wait_for(use(), 30))


async def test_a_draining_gateway_answers_what_it_has_and_then_is_unavailable():
    with LocalGateway(plugins=[KIT]) as own:
        async with AsyncClient(own.address, own.admin_key, reconnect_timeout=0) as crib:
            await mirror(crib, 1)
            call = asyncio.create_task(crib.tools.call("demo.hold", {"label": "a"}, timeout=0.5))
            await asyncio.sleep(0)  # Ahead of the next call, whose answer shows that it arrived.
            await mirror(crib, 2)
            assert await asyncio.to_thread(own.stop) == 0
            assert (await call).error_code == "TIMEOUT"
            with pytest.raises(UnavailableError) as caught:
                await mirror(crib, 3)
            assert caught.value.retryable
