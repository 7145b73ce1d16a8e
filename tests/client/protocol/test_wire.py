import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib import (
    ConfigureResult,
    Content,
    Parameter,
    ToolDefinition,
    ToolEvent,
    ToolkitDefinition,
    ToolResult,
)
from toolcrib._protocol import wire
from toolcrib.v1 import types_pb2

words = st.text("aé{", min_size=1, max_size=3)


def models(model, **chosen):
    """Every field is generated, so that one which the wire forgets fails the test."""
    fields = {f.name: words if f.type is str else ... for f in dataclasses.fields(model)}
    return st.builds(model, **fields | chosen)


def few(items):
    return st.lists(items, max_size=2)


tools = models(ToolDefinition)
about_any_result = {
    "content": few(models(Content)),
    "duration_ms": st.floats(0, 1e6),
    "approval_id": st.none() | words,
}
no_failure = {"error": None, "error_code": None, "retryable": False, "outcome_unknown": False}
successes = models(
    ToolResult,
    success=st.just(True),
    **{name: st.just(value) for name, value in no_failure.items()},
    **about_any_result,
)
failures = models(
    ToolResult, success=st.just(False), error=words, error_code=words, **about_any_result
)


@pytest.mark.parametrize(
    ("kind", "strategy"),
    [
        ("tool", tools),
        ("toolkit", models(ToolkitDefinition, tools=few(tools))),
        ("result", successes | failures),
        ("event", models(ToolEvent, seq=st.integers(0, 2**64 - 1))),
        ("configure_result", models(ConfigureResult)),
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_a_model_survives_the_wire(kind, strategy, data):
    model = data.draw(strategy)
    message = getattr(wire, f"encode_{kind}")(model)
    arrived = type(message).FromString(message.SerializeToString())
    assert getattr(wire, f"decode_{kind}")(arrived) == model


@pytest.mark.parametrize("side_effects", [0, 99])
def test_a_tool_with_unknown_side_effects_is_taken_for_the_worst(side_effects):
    tool = wire.decode_tool(types_pb2.ToolDefinition(name="x", side_effects=side_effects))
    assert (tool.side_effects, tool.replay_policy) == ("external", "must_stub")
    assert tool.destructive


def test_an_event_of_an_unknown_kind_is_skipped():
    assert wire.decode_event(types_pb2.ToolEvent(kind=99)) is None


def test_a_results_size_counts_bytes_and_content():
    image = Content("image", data=b"x" * 1000)
    result = ToolResult(success=True, data_json="é" * 1000, content=[image])
    assert 3000 <= wire.result_size(result) < 3100


def test_a_schema_is_flattened_to_parameters():
    tool = ToolDefinition(
        name="x",
        input_schema_json="""{
            "properties": {
                "at": {"anyOf": [{"$ref": "#/$defs/At"}, {"type": "null"}], "description": "Where"},
                "n": {"type": "integer", "default": 5},
                "more": true
            },
            "required": ["at"],
            "$defs": {"At": {"type": "object"}}
        }""",
    )
    assert tool.input_parameters == [
        Parameter("at", "object | null", "Where", required=True),
        Parameter("n", "integer", default=5),
        Parameter("more", "any"),
    ]
    assert tool.output_parameters == []
