import pytest

from tests.server.doors.mcp.clients import HANDSHAKE, Person, events_in, text_of

YES = {"approval": {"action": "accept"}}


async def test_a_person_sees_the_arguments_and_approves_one_call(connect, me, tag, count):
    person = Person("accept", "decline")
    arguments = {"tag": tag, "note": "safe\u202e\nline"}
    async with connect(elicitation_callback=person) as client:
        first, second = [await client.call_tool("studio__wipe", arguments) for _ in range(2)]
    assert person.asked[0].message == (
        f'studio.wipe can do damage. Run it?\n\nnote: "safe\\u202e\\nline"\ntag: "{tag}"'
    )
    assert first.structured_content == {"result": 1}
    assert text_of(second) == f"APPROVAL_DENIED: {me.name} denied the call."
    assert count() == 1


@pytest.mark.parametrize(
    ("role", "answers", "note"),
    [
        ("owner", None, ""),
        ("agent", [], ""),
        ("owner", ["cancel"], ""),
        ("owner", [], "x" * 20_000),
    ],
    ids=["no elicitation", "approval by others", "dismissed", "too long to show"],
)
async def test_otherwise_the_result_says_that_it_waits_and_the_same_call_goes_through(
    connect, user, admin, tag, count, role, answers, note
):
    person = None if answers is None else Person(*answers)
    async with connect(key=user(role).key, elicitation_callback=person) as client:
        waiting = await client.call_tool("studio__wipe", {"tag": tag, "note": note})
        approval_id = waiting.meta["toolcrib/call"]["approval_id"]
        assert f"approve it (request {approval_id})" in text_of(waiting)
        assert count() == 0
        admin.approvals.approve(approval_id)
        assert not (await client.call_tool("studio__wipe", {"tag": tag, "note": note})).is_error
    assert count() == 1


def test_a_yes_counts_only_with_the_state_of_that_very_call(wire, user, me, tag, count):
    client, arguments = wire(can_be_asked=True), {"tag": tag, "note": "a"}
    state = client.call("studio__wipe", arguments)["requestState"]
    answer = {"inputResponses": YES, "requestState": state}
    stranger = wire(key=user("owner").key, can_be_asked=True)
    with me.session() as turn:
        refusals = [
            stranger.call("studio__wipe", arguments, **answer),
            client.call("studio__wipe", arguments | {"note": "b"}, **answer),
            client.call("studio__echo", arguments, **answer),
            client.call("studio__wipe", arguments, **answer, headers={"Toolcrib-Session": turn.id}),
            client.call("studio__wipe", arguments, inputResponses=YES, requestState=state + "="),
            client.call("studio__wipe", arguments, inputResponses=YES, requestState="é"),
        ]
    assert all("requestState is not for this call" in refusal["message"] for refusal in refusals)
    for partial in ({"inputResponses": YES}, {"requestState": state}):
        assert client.call("studio__wipe", arguments, **partial)["resultType"] == "input_required"
    assert count() == 0

    assert client.call("studio__wipe", {"note": "a", "tag": tag}, **answer)["isError"] is False
    assert client.call("studio__wipe", arguments, **answer)["resultType"] == "input_required"
    assert count() == 1


def test_only_the_session_that_was_asked_can_answer(wire, user, tag, count):
    client = wire(HANDSHAKE, can_be_asked=True).begin()
    with client.stream("tools/call", name="studio__wipe", arguments={"tag": tag}) as response:
        events = events_in(response)
        question = next(events)
        for other in (wire(HANDSHAKE, key=user("owner").key).begin(), wire(HANDSHAKE).begin()):
            other.tell(id=question["id"], result={"action": "accept"})
            other.tell(method="notifications/cancelled", params={"requestId": 2})
        client.tell(id=question["id"], error={"code": -32603, "message": "No dialog."})
        assert next(events)["result"]["content"][0]["text"].startswith("APPROVAL_REQUIRED")
    assert count() == 0


async def test_a_no_stands_even_if_an_equal_call_has_used_the_approval(connect, me, tag, count):
    async def person(context, params):
        (shared,) = me.approvals.list()
        me.approvals.approve(shared.id)
        assert me.tools.call("studio.wipe", {"tag": tag}).success
        me.approvals.approve(me.tools.call("studio.wipe", {"tag": tag}).approval_id)
        return await Person("decline")(context, params)

    async with connect(elicitation_callback=person) as client:
        result = await client.call_tool("studio__wipe", {"tag": tag})
    assert text_of(result) == f"APPROVAL_DENIED: {me.name} denied the call."
    assert count() == 1
