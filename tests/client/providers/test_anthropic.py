"""With Anthropic's SDK."""

from importlib import import_module

import pytest

from tests.client.providers.exporting import PNG, conforms, reply, run_from_manual
from toolcrib.providers import AnthropicTools


@pytest.fixture
def types():
    """Imported here, so that only the process that runs this module waits for it."""
    return import_module("anthropic.types")


def test_definitions_have_the_sdks_type(tools, types):
    assert conforms(AnthropicTools(tools).definitions, list[types.ToolParam])


def test_results_carry_files_and_an_error_holds_only_text(crib, tools, types):
    calls = [("exported__media", {}), ("exported__media", {"fail": True}), ("unknown", {})]
    adapter = AnthropicTools(tools, media=("image", "pdf", "audio"))
    [message] = adapter.run(crib, reply("anthropic", *calls))
    assert conforms(message["content"], list[types.ToolResultBlockParam])
    good, failed, unknown = message["content"]
    text, image, pdf = good["content"]
    assert "audio (audio/wav, 12 bytes) is left out" in text["text"]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": PNG}
    assert pdf["type"] == "document"
    assert failed["content"][0]["text"].startswith("Error (TOOL_ERROR): It went wrong.")
    assert failed["content"][1:] == [image, pdf]
    assert [block["is_error"] for block in (good, failed, unknown)] == [False, False, True]


def test_the_manuals_loop(crib, model, types):
    model.replies += [reply("anthropic", ("exported__defaulted", {"n": 2**70})), reply("anthropic")]
    ran = run_from_manual("Anthropic", crib=crib, MODEL="scripted")
    assert model.requests[0]["tools"] == ran["tools"].definitions
    block = {"type": "tool_result", "tool_use_id": "c0", "content": str(2**70), "is_error": False}
    answer = {"role": "user", "content": [block]}
    assert model.requests[1]["messages"][-1] == answer
    message = ran["messages"][1]
    assert isinstance(message["content"][1], types.ToolUseBlock)
    for given in (message, message["content"], message["content"][1]):
        assert ran["tools"].run(crib, given) == [answer]
