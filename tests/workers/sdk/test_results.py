"""What a tool returns or raises, as its caller sees it."""

import sys
from collections.abc import AsyncIterator, Iterator
from datetime import date
from decimal import Decimal

import pytest

from tests.workers.sdk.calling import call, data_of
from toolcrib import Content
from toolcrib_worker import Audio, File, Image, Link, Output, RawJson, Text, ToolError


def returning(value):
    return lambda: value


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("hi", '"hi"'),
        (None, "null"),
        ([], "[]"),
        (
            {"on": date(2024, 1, 2), "sum": Decimal("1.10"), 3: {2**70}},
            '{"on":"2024-01-02","sum":"1.10","3":[1180591620717411303424]}',
        ),
        (float("nan"), '"NaN"'),
        (RawJson('{"n": 1.50}'), '{"n": 1.50}'),
    ],
)
async def test_a_returned_value_is_json(value, text):
    assert (await call(returning(value))).data_json == text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Text("hi"), Content("text", text="hi")),
        (Text(3), Content("text", text="3")),
        (Image(b"\x89"), Content("image", data=b"\x89", mime_type="image/png")),
        (Audio(b"\xff", "audio/mpeg"), Content("audio", data=b"\xff", mime_type="audio/mpeg")),
        (
            File("é", "a.csv"),
            Content("file", data=b"\xc3\xa9", name="a.csv", mime_type="text/csv", is_text=True),
        ),
        (Link("note:1", "One"), Content("link", uri="note:1", name="One")),
    ],
)
async def test_content_is_delivered_alone_in_a_list_or_beside_data(value, expected):
    for returned, data in ((value, None), ([value], None), (Output({"n": 1}, [value]), {"n": 1})):
        result = await call(returning(returned))
        assert (result.data, list(map(vars, result.content))) == (data, [vars(expected)])


def off_schema() -> int:
    return "three"


@pytest.mark.parametrize(
    ("tool", "options", "cause"),
    [
        (off_schema, {}, "must be of type integer"),
        (lambda: {"n": 1}, {"output_schema": {"required": ["id"]}}, "id: is required"),
        (lambda: object(), {}, "cannot hold this object"),
        (lambda: b"\xff", {}, "return File(data, name)"),
        (lambda: {"chart": Image(b"")}, {}, "return Output(data"),
        (lambda: RawJson("{"), {}, "is not JSON"),
    ],
)
async def test_bad_output_fails_a_read_but_only_warns_of_a_write(tool, options, cause):
    read = await call(tool, side_effects="read", **options)
    assert (read.success, read.error_code) == (False, "INVALID_OUTPUT")
    assert cause in read.error
    write = await call(tool, side_effects="write", **options)
    [warning] = write.warnings
    assert write.success
    assert warning.startswith("The call completed.") and cause in warning


def counting(n: int) -> Iterator[int]:
    yield from [*range(n), *["many"] * (n > 2)]


async def counting_async(n: int) -> AsyncIterator[int]:
    for chunk in counting(n):
        yield chunk


@pytest.mark.parametrize("tool", [counting, counting_async])
async def test_a_generator_streams_and_each_chunk_is_checked(tool):
    assert await data_of(tool, {"n": 2}) == [0, 1]
    assert (tool.spec.streaming, tool.spec.output_schema) == (True, {"type": "integer"})
    assert (await call(tool, {"n": 3})).error_code == "INVALID_OUTPUT"


async def test_a_tool_error_reaches_the_caller_as_written_and_logs_nothing(caplog):
    def tool():
        raise ToolError("Wait a minute.", code="RATE_LIMITED", data={"s": 60}, retryable=True)

    result = await call(tool)
    assert (result.error, result.error_code) == ("Wait a minute.", "RATE_LIMITED")
    assert (result.success, result.data, result.retryable) == (False, {"s": 60}, True)
    assert caplog.text == ""


def test_a_tool_cannot_claim_a_code_of_the_gateways():
    with pytest.raises(ValueError, match="must be one of"):
        ToolError("No.", code="APPROVAL_REQUIRED")


@pytest.mark.parametrize(
    ("tool", "error"),
    [
        (lambda: {}["key"], "KeyError: 'key'"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: next(iter(())), "RuntimeError: the tool raised StopIteration"),
    ],
)
async def test_any_other_exception_is_one_line_for_the_caller(tool, error, caplog):
    result = await call(tool)
    assert (result.error_code, result.error) == ("TOOL_ERROR", error)
    assert "Traceback" in caplog.text
