from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.books import KEY, PLUGIN
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

LOOK = ["ledger.look", {}]
NOTE = ["ledger.note", {"text": "first"}]
PAY = ["ledger.pay", {"to": "ana"}]


def relay(crib, tool, *calls, **options):
    return crib.tools.call(tool, {"calls": calls}, **options)


def test_it_has_its_parents_user_run_and_deadline_and_its_row_names_the_parent(crib):
    result = relay(crib, "relay.read", LOOK, run_id="nested", timeout=20)
    [seen] = result.data
    rows = {row.subject: row for row in crib.runs.entries(run_id="nested")}
    assert (seen["user"], seen["run"]) == (rows["relay.read"].user, "nested")
    assert seen["left"] < 20
    assert rows["ledger.look"].parent_call_id == result.call_id
    assert rows["relay.read"].parent_call_id == ""


def test_it_needs_both_the_toolkits_and_the_roles_leave(crib, user, books):
    assert "does not have it in `calls`" in relay(crib, "narrow.composite", NOTE).error
    assert 'role "looker"' in relay(user("looker"), "relay.composite", NOTE).error
    assert books.lines == []


def test_a_script_gives_a_toolkit_no_more_than_it_has(crib, books):
    script = ["code.run", {"script": "await tools.ledger.note(text='x')"}]
    assert "does not have it in `calls`" in relay(crib, "narrow.composite", script).error
    assert books.lines == []


def test_a_list_has_only_what_both_allow(crib, user):
    assert sorted(crib.tools.call("narrow.paths").data) == ["code.run", "ledger.look"]
    assert user("looker").tools.call("narrow.paths", {"query": "look"}).data == ["ledger.look"]


def test_the_other_toolkits_secrets_are_masked(crib):
    error = relay(crib, "relay.read", ["ledger.leak", {}]).error
    assert "was refused" in error and KEY not in error


@pytest.mark.parametrize("call", [NOTE, ["relay.composite", {"calls": [NOTE]}]])
def test_a_read_makes_no_write_at_any_depth(crib, books, call):
    result = relay(crib, "relay.read", call)
    assert result.error_code == "DENIED" and "declared as a read" in result.error
    assert books.lines == []


def test_nor_does_a_preview(crib, books):
    waiting = relay(crib, "relay.previewed", NOTE)
    assert "is being previewed" in crib.approvals.get(waiting.approval_id).preview_error
    assert books.lines == []


def test_depth_is_bounded(crib):
    assert crib.tools.call("relay.deeper").data == 4


def test_the_count_is_bounded(crib):
    assert len(relay(crib, "relay.read", *[LOOK] * 1000).data) == 1000
    assert relay(crib, "relay.read", *[LOOK] * 1001).error_code == "TOO_LARGE"


def test_it_ends_with_its_parent_whose_error_names_the_writes(crib, books):
    relay(crib, "relay.composite", LOOK)  # Workers are started.
    books.hold("second")
    second = ["ledger.note", {"text": "second"}]
    result = relay(crib, "relay.composite", NOTE, second, timeout=2, run_id="late")
    assert (result.error_code, result.outcome_unknown, result.retryable) == ("TIMEOUT", True, False)
    assert 'were done:\n- ledger.note {"text":"first"}' in result.error
    assert 'may not have happened:\n- ledger.note {"text":"second"}' in result.error
    eventually(lambda: all(row.outcome != "started" for row in crib.runs.entries(run_id="late")))


def test_its_question_reaches_the_caller(user):
    assert relay(user(on_elicit=lambda _: True), "relay.read", ["ledger.confirm", {}]).data == [
        True
    ]


def test_a_composite_tool_is_paused_and_repeats_no_write(user, books):
    nested = ["relay.composite", {"calls": [["ledger.note", {"text": "inner"}], PAY]}]
    asked = []
    crib = user(on_approval=lambda request: asked.append(request.tool) or True)
    assert relay(crib, "relay.composite", NOTE, NOTE, nested).success
    assert (books.lines, asked) == (["first", "first", "inner", "ana"], ["ledger.pay"])


def test_a_tool_with_writes_of_its_own_is_never_run_again(crib, books):
    result = relay(crib, "relay.write", NOTE, PAY, run_id="own")
    assert result.error_code == "DENIED" and "`composite`" in result.error
    assert books.lines == ["first"]
    assert not any(request.run_id == "own" for request in crib.approvals.list())


@pytest.mark.parametrize("kept", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_tool_that_goes_another_way_after_a_pause_is_stopped(user, books, kept):
    result = user(on_approval=lambda _: True).tools.call("relay.erratic", {"kept": kept})
    assert (result.success, books.lines[1:]) == (kept, ["ana"] * kept)
    assert kept or "did not make the same calls" in result.error


def test_parents_that_fill_every_place_leave_room_for_their_children(books, tmp_path):
    plugin = tmp_path / "books.py"
    plugin.write_text(PLUGIN.read_text())
    config = {
        "toolkits": books.toolkits,
        "plugins": [{"path": str(plugin), "max_calls": 1}],
        "limits": {"max_workers": 1},
    }
    inner = ["relay.read", {"calls": [LOOK]}]
    with (
        LocalGateway(config=config) as gateway,
        gateway.client() as crib,
        ThreadPoolExecutor() as p,
    ):
        results = p.map(lambda _: relay(crib, "relay.read", inner), range(4))
        assert [result.error for result in results] == [None] * 4
