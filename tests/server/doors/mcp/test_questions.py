"""`ctx.elicit` as elicitation."""

from enum import StrEnum

from pydantic import BaseModel, Field

from tests.server.doors.mcp.clients import Person, text_of
from tests.support.waiting import eventually

FLOOR = {"type": "object", "properties": {"floor": {"type": "integer", "minimum": 0}}}
YES = {"answer": {"action": "accept"}}


class Size(StrEnum):
    SMALL = "small"
    LARGE = "large"


class Place(BaseModel):
    city: str


class Order(BaseModel):
    size: Size = Field(description="How big?")
    note: str | None = Field(default=None, max_length=9, pattern="^a")
    extras: list[Size] = []
    to: Place


async def test_a_tool_asks_twice_and_runs_once(connect, tag, count):
    person, heard = Person({"floor": 3}, "decline"), []

    async def note(done, total, message):
        heard.append(message)

    async with connect(elicitation_callback=person) as client:
        arguments = {"tag": tag, "forms": [FLOOR, None]}
        result = await client.call_tool("studio__interview", arguments, progress_callback=note)
    assert result.structured_content == {"result": [["accept", {"floor": 3}], ["decline", None]]}
    assert [asked.requested_schema for asked in person.asked] == [
        FLOOR,
        {"type": "object", "properties": {}},
    ]
    assert (count(), heard) == (1, ["answered"])


async def test_questions_that_are_asked_at_once_are_all_put(connect, tag):
    async with connect(elicitation_callback=Person(*["accept"] * 3)) as client:
        arguments = {"tag": tag, "forms": [None] * 3, "together": True}
        result = await client.call_tool("studio__interview", arguments)
    assert result.structured_content == {"result": [["accept", None]] * 3}


async def test_an_answer_that_does_not_fit_is_asked_for_again(connect, tag):
    person = Person({"floor": -1}, {"floor": 1})
    async with connect(elicitation_callback=person) as client:
        result = await client.call_tool("studio__interview", {"tag": tag, "forms": [FLOOR]})
    assert "The answer does not fit the form. floor:" in person.asked[1].message
    assert result.structured_content == {"result": [["accept", {"floor": 1}]]}


async def test_a_models_form_is_made_flat(connect, tag):
    person = Person({"size": "large", "to": '{"city": "Oslo"}'})
    async with connect(elicitation_callback=person) as client:
        forms = [Order.model_json_schema()]
        result = await client.call_tool("studio__interview", {"tag": tag, "forms": forms})
    sizes = {"type": "string", "enum": ["small", "large"]}
    assert person.asked[0].requested_schema == {
        "type": "object",
        "required": ["size", "to"],
        "properties": {
            "size": sizes | {"title": "Size", "description": "How big?"},
            "note": {"type": "string", "title": "Note", "maxLength": 9},
            "extras": {"type": "array", "title": "Extras", "default": [], "items": sizes},
            "to": {"type": "string", "title": "Place", "description": "Write it as JSON."},
        },
    }
    assert result.structured_content["result"][0][1] == {"size": "large", "to": {"city": "Oslo"}}


async def test_a_client_that_cannot_be_asked_fails_the_question_at_once(connect, tag):
    async with connect() as client:
        result = await client.call_tool("studio__interview", {"tag": tag, "forms": [None]})
    assert "cannot be asked" in text_of(result)


def test_a_worker_cannot_pose_a_question_by_sending_its_event(wire):
    assert wire(can_be_asked=True).call("studio__pretend")["resultType"] == "complete"


def test_the_result_waits_in_the_store_if_the_answer_came_another_way(wire, me, user, tag, count):
    client, arguments = wire(can_be_asked=True), {"tag": tag, "forms": [None]}
    state = client.call("studio__interview", arguments)["requestState"]
    again = {"inputResponses": YES, "requestState": state}
    assert (
        "not for this call"
        in wire(key=user("owner").key).call("studio__interview", arguments, **again)["message"]
    )

    (question,) = me.approvals.questions()
    me.approvals.answer(question.id, False)
    (run,) = me.runs.list()
    eventually(lambda: me.runs.inspect(run.id)[0].outcome == "ok")
    result = client.call("studio__interview", arguments, **again)
    assert result["structuredContent"] == {"result": [["decline", None]]}

    replayed = client.call("studio__interview", arguments, **again)
    assert "no longer waits" in replayed["content"][0]["text"]
    assert count() == 1


def test_revoking_a_key_ends_its_call_that_waits_for_an_answer(wire, admin, me, tag, count):
    wire(can_be_asked=True).call("studio__interview", {"tag": tag, "forms": [None]})
    admin.admin.revoke_keys(me.name)
    eventually(lambda: admin.runs.list(user=me.name)[0].failures)
    assert count("answered") == 0
