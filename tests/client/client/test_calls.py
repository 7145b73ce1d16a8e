"""Both clients: calling tools and reading their events."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from toolcrib import Content, InvalidRequestError, ToolCallError
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, MIB


@pytest.mark.parametrize("name", ["demo.typed_pair", "demo_alias.typed_pair", "typed_pair"])
def test_a_tool_is_called_by_path_alias_or_bare_name(client, name):
    result = client.tools.call(name, {"text": "é"})
    assert result.raise_for_error() is result
    assert (result.tool_name, result.data, result.error) == ("demo.typed_pair", ["é", 1], None)


def test_numbers_return_with_their_digits(client):
    text = "[3,9007199254740993,1180591620717411303424,0.5]"
    for arguments in ({"value": [3, 2**53 + 1, 2**70, Decimal("0.5")]}, f'{{"value": {text}}}'):
        assert client.tools.call("demo.mirror", arguments).data_json == text


def test_labels_reach_the_tool(client):
    result = client.tools.call("demo.labels", run_id="r1", thread_id="t1", resource_id="d1")
    assert result.data == [client.id, "r1", "t1", "d1"]


def test_content_arrives_beside_data(client):
    result = client.tools.call("demo.attachments")
    assert result.data == 1
    assert result.content[:2] == [
        Content("text", "hello"),
        Content("image", data=b"\x89PNG", mime_type="image/png"),
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "message"),
    [
        ("demo.refuse", {"message": "Ask later."}, "TOOL_ERROR", "Ask later."),
        ("demo.miror", None, "UNKNOWN_TOOL", 'Did you mean "demo.mirror"?'),
        ("demo.typed_pair", {"text": 1}, "INVALID_ARGUMENTS", "text: must be of type string"),
        ("demo.mirror", '{"value": ', "INVALID_ARGUMENTS", "line 1, column 11"),
        ("demo.mirror", {"value": float("nan")}, "INVALID_ARGUMENTS", "NaN is not JSON"),
        ("demo.mirror", {"value": {1}}, "INVALID_ARGUMENTS", "type set"),
    ],
)
def test_a_failure_that_a_model_can_act_on_is_a_result(client, tool, arguments, code, message):
    for on_event in (None, print):
        result = client.tools.call(tool, arguments, on_event=on_event)
        assert (result.success, result.error_code) == (False, code)
        assert message in result.error
    with pytest.raises(ToolCallError, match=code) as caught:
        result.raise_for_error()
    assert caught.value.result is result


def test_a_large_payload_travels_and_one_past_the_limit_fails_alone(client):
    too_large = client.tools.call("demo.mirror", {"value": "x" * MAX_PAYLOAD_BYTES})
    assert too_large.error_code == "TOO_LARGE"
    assert len(client.tools.call("demo.mirror", {"value": "x" * 6 * MIB}).data) == 6 * MIB


@pytest.mark.parametrize("timeout", [0, -1, float("nan")])
def test_a_timeout_must_be_positive(client, timeout):
    with pytest.raises(InvalidRequestError, match="more than zero"):
        client.tools.call("demo.mirror", timeout=timeout)


def test_an_endless_timeout_is_accepted(client):
    assert client.tools.call("demo.mirror", timeout=float("inf")).success


def test_a_write_that_times_out_is_stopped_and_its_outcome_is_unknown(client, held):
    held.history()  # The worker must be up, or the call would time out before it is sent.
    result = client.tools.call("demo.hold", held.arguments, timeout=0.3)
    assert (result.error_code, result.outcome_unknown, result.retryable) == ("TIMEOUT", True, False)
    held.wait_for("started", "cancelled")


def test_on_event_sees_each_report_in_order(client):
    events = []
    assert client.tools.call("demo.report", on_event=events.append).data == "done"
    assert [(event.seq, event.kind) for event in events] == list(
        enumerate(["status", "progress", "log", "artifact"], 1)
    )
    assert events[1].data == {"progress": 2, "total": 2, "message": "rows"}


@pytest.mark.parametrize("on_event", [None, repr])
@pytest.mark.parametrize("chunks", [[], [1, None, {"a": "b"}]])
def test_call_gathers_a_streams_chunks(client, on_event, chunks):
    result = client.tools.call("demo.replay_chunks", {"chunks": chunks}, on_event=on_event)
    assert result.data == chunks


def test_a_stream_gives_its_chunks_and_then_its_result(client):
    with client.tools.stream("demo.replay_chunks", {"chunks": [1, 2], "then_fail": True}) as events:
        with pytest.raises(InvalidRequestError, match="no result yet"):
            _ = events.result
        assert [event.data for event in events] == [1, 2]
    assert (events.result.error_code, events.result.error) == ("TOOL_ERROR", "It broke half way.")


def test_leaving_a_stream_cancels_the_tool(client, held):
    with client.tools.stream("demo.endless", held.arguments) as events:
        assert int(next(events).data) == 0
    assert events.result.error_code == "CANCELLED"
    assert list(events) == []
    held.wait_for("stopped")


def test_an_exception_in_on_event_cancels_the_tool(client, held):
    with pytest.raises(ZeroDivisionError):
        client.tools.call("demo.hold", held.arguments, on_event=lambda event: 1 / 0)
    held.wait_for("started", "cancelled")


def test_concurrent_calls_get_their_own_answers_past_a_slow_one(client, held):
    with ThreadPoolExecutor(8) as threads:
        slow = threads.submit(client.tools.call, "demo.hold", held.arguments)
        held.wait_for("started")
        quick = threads.map(lambda n: client.tools.call("demo.mirror", {"value": n}), range(50))
        assert [result.data for result in quick] == list(range(50))
        held.release()
        assert slow.result().data == held.label
