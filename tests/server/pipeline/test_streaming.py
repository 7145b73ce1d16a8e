from concurrent.futures import ThreadPoolExecutor

from tests.support.probing import count, data, wait_for
from toolcrib._protocol.limits import MIB
from toolcrib_server.sharing.budget import Budget


def test_events_of_every_kind_arrive_in_order(crib):
    with crib.tools.stream("probe.narrate") as events:
        seen = [(event.seq, event.kind) for event in events]
    assert seen == list(enumerate(["status", "progress", "log", "artifact", "chunk"], 1))
    assert (events.result.success, events.result.data) == (True, None)


def test_a_plain_call_gathers_the_chunks(crib):
    assert data(crib, "probe.numbers", {"count": 5000}) == list(range(5000))
    assert data(crib, "probe.numbers", {"count": 0}) == []


def test_gathering_past_the_limit_stops_the_tool(crib):
    result = crib.tools.call("probe.numbers", {"count": 1000, "padding": MIB})
    assert result.error_code == "TOO_LARGE"
    wait_for(crib, "stream ended")
    assert count(crib, "streamed") < 25


def test_a_stalled_reader_holds_back_its_own_tool_and_no_other_call(crib):
    total = 2000
    with crib.tools.stream("probe.numbers", {"count": total, "padding": 50_000}) as events:
        numbers = [next(events).data["n"]]
        streamed = -1
        while streamed != (streamed := count(crib, "streamed")):
            for _ in range(50):  # Round trips through the same worker, while the reader stalls.
                assert data(crib, "probe.add", {"a": 1, "b": 2}) == 3
        assert streamed * 50_000 < 32 * MIB
        numbers += [event.data["n"] for event in events]
    assert numbers == list(range(total))


def test_eight_large_results_at_once_all_arrive(crib):
    with ThreadPoolExecutor(8) as threads:
        sizes = threads.map(lambda _: len(data(crib, "probe.blob", {"size": MIB})), range(8))
    assert list(sizes) == [MIB] * 8


def test_one_user_can_fill_only_a_share_of_the_budget():
    budget = Budget(512 * MIB)
    assert budget.take("ana", 128 * MIB)
    assert not budget.take("ana", 1)
    assert all(budget.take(user, 128 * MIB) for user in ("bo", "cy", "di"))
    assert not budget.take("ed", 1)
    budget.give_back("ana", 128 * MIB)
    assert budget.take("ed", 1)
