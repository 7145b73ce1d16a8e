"""`on_approval` and `on_elicit`, in both clients."""

import asyncio

import pytest

from toolcrib import AsyncClient, InvalidRequestError


def called(crib, tool, arguments):
    return crib.tools.call(tool, arguments)


def streamed(crib, tool, arguments):
    with crib.tools.stream(tool, arguments) as events:
        list(events)
    return events.result


@pytest.mark.parametrize("make", [called, streamed])
def test_the_handler_decides_each_call_or_the_rest_of_the_session(make, shell, member, tagged):
    verdicts, seen = iter([False, None, True, "session"]), []

    def decide(request):
        seen.append((request.tool, request.arguments))
        return next(verdicts)

    owner = member("owner", shell, on_approval=decide)
    results = [make(owner, "wipe", tagged) for _ in range(5)]
    assert [r.error_code or r.data for r in results] == [*["APPROVAL_DENIED"] * 2, 1, 2, 3]
    assert seen == [("bank.wipe", tagged)] * 4


@pytest.mark.parametrize("make", [called, streamed])
def test_the_handler_is_not_asked_where_another_must_approve(make, shell, member, tagged):
    seen = []
    agent = member("agent", shell, on_approval=seen.append)
    assert (make(agent, "bank.wipe", tagged).error_code, seen) == ("APPROVAL_REQUIRED", [])


def test_only_a_plain_yes_approves(shell, member, tagged, times_run):
    owner = member("owner", shell, on_approval=lambda request: "no")
    with pytest.raises(InvalidRequestError, match="must return True, False"):
        owner.tools.call("bank.wipe", tagged)
    assert times_run() == 0


def test_a_form_reaches_the_handler(shell, member):
    agent = member("agent", shell, on_elicit=lambda q: {"city": q.schema["title"], "floor": 2})
    assert agent.tools.call("bank.deliver").data == "Address/2"


async def test_equal_calls_at_once_are_each_put_to_an_async_handler(member, overseen, tagged):
    together, seen = asyncio.Barrier(5), set()

    async def decide(request):
        seen.add(request.id)
        await together.wait()
        return True

    async with AsyncClient(overseen.address, member("owner").key, on_approval=decide) as crib:
        results = await asyncio.gather(*(crib.tools.call("bank.wipe", tagged) for _ in range(5)))
    assert sorted(result.data for result in results) == [1, 2, 3, 4, 5]
    assert {result.approval_id for result in results} == seen
