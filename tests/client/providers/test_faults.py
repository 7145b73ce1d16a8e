"""What would fail a whole request, or end an agent's loop without a word."""

import struct

import pytest
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

from toolcrib import Content, ToolDefinition, ToolResult
from toolcrib._providers.answers import IMAGES, answer
from toolcrib._providers.images import longest_side
from toolcrib.providers import AnthropicTools, GeminiTools


def headers(width, height):
    riff = b"RIFF\0\0\0\0WEBP"
    return [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height),
        b"GIF89a" + struct.pack("<HH", width, height),
        b"\xff\xd8\xff\xe1\0\4..\xff\xc2\0\x11\x08" + struct.pack(">HH", height, width),
        riff + b"VP8 " + bytes(10) + struct.pack("<HH", width, height),
        riff + b"VP8L" + bytes(5) + struct.pack("<I", width - 1 | height - 1 << 14),
        riff
        + b"VP8X"
        + bytes(8)
        + b"".join((n - 1).to_bytes(3, "little") for n in (width, height)),
    ]


@pytest.mark.parametrize(("size", "attached"), [((8000, 9), 1), ((8001, 9), 0), ((9, 8001), 0)])
def test_an_image_with_a_side_over_8000_pixels_becomes_a_note(size, attached):
    for data in headers(*size):
        given = answer(ToolResult(success=True, content=[Content("image", data=data)]), 999, IMAGES)
        assert (len(given.attachments), "8,000 pixels" in given.text) == (attached, not attached)


@given(
    st.sampled_from(headers(5, 5)),
    st.integers(0, 30),
    st.binary(max_size=20),
    st.sampled_from(IMAGES),
)
def test_a_damaged_header_is_read_without_an_error(header, cut, rest, mime_type):
    assert longest_side(header[:cut] + rest, mime_type) >= 0


@pytest.mark.parametrize("as_object", [False, True])
def test_a_call_that_gemini_dropped_is_reported(crib, as_object):
    reply, results = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, []
    reply = types.GenerateContentResponse.model_validate(reply) if as_object else reply
    [message] = GeminiTools([]).run(crib, reply, on_result=results.append)
    assert "MALFORMED_FUNCTION_CALL" in types.Content(**message).parts[0].text
    assert [result.error_code for result in results] == ["INVALID_ARGUMENTS"]


def test_a_configurations_instructions_are_given_once():
    tools = [
        ToolDefinition(name=n, path=f"shop.{n}", instructions="Prices are cents.") for n in "ab"
    ]
    definitions = AnthropicTools(tools).definitions
    assert ["Prices are cents." in each["description"] for each in definitions] == [True, False]
