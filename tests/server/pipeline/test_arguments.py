import pytest

from tests.support.probing import data
from toolcrib import InvalidRequestError
from toolcrib._protocol.limits import MIB
from toolcrib.v1 import gateway_pb2 as pb


def test_numbers_keep_their_digits_both_ways(crib):
    text = '{"n":3,"id":9007199254740993,"big":123456789012345678901234567890,"price":1.10}'
    assert crib.tools.call("probe.echo", f'{{"value":{text}}}').data_json == text


def test_bad_arguments_are_refused_with_the_cause_and_start_no_worker(crib):
    cases = {
        '{"a": 1,': "line 1, column 9",
        '{"a": 1, "a": 2, "b": 3}': '"a" appears twice',
        '{"a": NaN, "b": 1}': "NaN is not JSON",
        "[1, 2]": "must be an object",
        '{"a": "one", "b": 2}': "a: must be of type integer",
        '{"a": 1}': "b: is required",
        '{"a": 1, "b": 2, "bb": 3}': 'Did you mean "b"?',
        '{"a": ' + "[" * 101 + "]" * 101 + "}": "more than 100 levels",
        '{"a": ' + "[" * 200_000: "more than 100 levels",
    }
    for text, cause in cases.items():
        result = crib.tools.call("probe.add", text)
        assert (result.error_code, result.retryable) == ("INVALID_ARGUMENTS", False)
        assert cause in result.error
    me = crib.admin.workers()
    name = data(crib, "probe.caller")["user_id"]
    assert not [worker for worker in me if worker.owner == name]


def test_six_mebibytes_travel_both_ways(crib):
    value = "é" * (3 * MIB)
    assert data(crib, "probe.echo", {"value": value}) == value


def test_a_payload_past_the_limit_fails_that_call_alone(crib, stub):
    worker = data(crib, "probe.pid")
    arguments = '{"value":"' + "x" * (16 * MIB) + '"}'
    too_much = stub.CallTool(pb.CallToolRequest(tool="probe.echo", arguments_json=arguments)).result
    assert too_much.error_code == "TOO_LARGE"
    assert "16 MiB" in too_much.error
    assert crib.tools.call("probe.blob", {"size": 16 * MIB}).error_code == "TOO_LARGE"
    assert data(crib, "probe.pid") == worker


def test_the_tool_is_told_who_calls_and_with_which_labels(crib):
    result = crib.tools.call("probe.caller", timeout=20, thread_id="t 1", resource_id="doc/7")
    facts = result.data
    assert (facts["role"], facts["call_id"]) == ("admin", result.call_id)
    assert facts["session_id"] == facts["run_id"] == crib.id
    assert (facts["thread_id"], facts["resource_id"]) == ("t 1", "doc/7")
    assert 0 < facts["time_remaining"] <= 20


@pytest.mark.parametrize("label", [{"run_id": "a b"}, {"thread_id": "x" * 257}])
def test_a_malformed_label_is_refused(crib, label):
    with pytest.raises(InvalidRequestError, match=next(iter(label))):
        crib.tools.call("probe.echo", **label)


def test_a_long_error_arrives_as_the_tools_error(crib):
    result = crib.tools.call("probe.fail", {"message": "é", "times": 20_000})
    assert (result.error_code, result.error) == ("TOOL_ERROR", "ValueError: " + "é" * 20_000)
