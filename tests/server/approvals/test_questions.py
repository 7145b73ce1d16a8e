"""`ctx.elicit`."""

import pytest

from tests.support.overseen import BANK_CODE
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError, NotFoundError


@pytest.mark.parametrize(
    ("answer", "seen"),
    [(True, ["accept", True]), (False, ["decline", False]), (None, ["cancel", False])],
)
def test_a_tool_gets_a_yes_a_no_or_no_answer(answer, seen, member):
    assert member(on_elicit=lambda question: answer).tools.call("bank.confirm").data == seen


def test_a_tool_waits_until_its_own_caller_gives_an_answer_that_fits(member, overseer):
    agent = member()
    with agent.tools.stream("bank.deliver") as events:
        event = next(events)
        [question] = agent.approvals.questions()
        assert (event.kind, event.data["id"]) == ("elicit", question.id)
        assert (question.tool, question.message) == ("bank.deliver", "Where to?")
        assert question.schema["required"] == ["city"]

        assert overseer.approvals.questions() == []
        with pytest.raises(NotFoundError):
            overseer.approvals.answer(question.id, {"city": "Oslo"})
        for wrong, complaint in [
            ({"city": "Oslo", "floor": -1}, "floor"),
            (True, "city"),
            ("yes", "must be a mapping"),
            ({"city": "x" * 2**20}, "1 MiB"),
        ]:
            with pytest.raises(InvalidRequestError, match=complaint):
                agent.approvals.answer(question.id, wrong)

        agent.approvals.answer(question.id, {"city": "Oslo"})
        with pytest.raises(NotFoundError):
            agent.approvals.answer(question.id, {"city": "Bergen"})
        assert list(events) == []
    assert events.result.data == "Oslo/0"


def test_a_form_may_be_a_json_schema_and_numbers_keep_their_digits(member):
    answer = {"id": 2**70 + 1}
    form = {"type": "object", "properties": {"id": {"type": "integer"}}}
    agent = member(on_elicit=lambda question: answer)
    assert agent.tools.call("bank.survey", {"form": form}).data == answer


@pytest.mark.parametrize(
    ("tool", "arguments", "complaint"),
    [
        ("survey", {"form": {"type": "nonsense"}}, "schema is not valid"),
        ("confirm", {"message": "?" * 70_000}, "64 KiB"),
    ],
)
def test_a_bad_question_fails_the_tool(tool, arguments, complaint, member):
    result = member(on_elicit=lambda question: True).tools.call(tool, arguments)
    assert result.error_code == "TOOL_ERROR"
    assert complaint in result.error


@pytest.mark.parametrize("options", [{}, {"on_event": lambda event: None}])
def test_a_caller_who_cannot_be_asked_is_told_at_once(options, member):
    result = member().tools.call("bank.confirm", **options)
    assert result.error_code == "TOOL_ERROR"
    assert "cannot be asked" in result.error


def test_a_question_ends_with_its_call(member):
    agent = member()
    with agent.tools.stream("bank.confirm") as events:
        next(events)
        assert agent.approvals.questions()
    eventually(lambda: agent.approvals.questions() == [])
    with agent.tools.stream("bank.confirm", timeout=0.1) as events:
        list(events)
    assert events.result.error_code == "TIMEOUT"
    eventually(lambda: agent.approvals.questions() == [])


def test_a_question_does_not_give_away_the_settings(member):
    with member().tools.stream("bank.confirm", {"message": f"Use {BANK_CODE}?"}) as events:
        assert next(events).data["message"] == "Use [redacted]?"


def test_a_costly_answer_is_bounded_and_checked_in_another_process(member):
    word = {"type": "string", "pattern": r"^(?:(a|aa)+\1b|a*)$"}
    form = {"type": "object", "properties": {"words": {"type": "array", "items": word}}}
    agent = member()
    with agent.tools.stream("bank.survey", {"form": form}) as events:
        question_id = next(events).data["id"]
        for words, complaint in [([""] * 10_000, "10,000 keys"), (["c"], r"words\[0\]")]:
            with pytest.raises(InvalidRequestError, match=complaint):
                agent.approvals.answer(question_id, {"words": words})
        agent.approvals.answer(question_id, {"words": ["a"]})
        assert list(events) == []
    assert events.result.data == {"words": ["a"]}
