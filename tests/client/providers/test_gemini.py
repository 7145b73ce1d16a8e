"""With Google's SDK, whose models refuse a key that they do not know."""

import base64
from importlib import import_module

import pytest

from tests.client.providers.exporting import PNG, reply, run_from_manual
from toolcrib.providers import GeminiTools


@pytest.fixture
def types():
    """Imported here, so that only the process that runs this module waits for it."""
    return import_module("google.genai.types")


def test_no_tools_are_no_definitions():
    assert GeminiTools([]).definitions == []


def test_results_carry_files_and_errors(crib, tools, types):
    calls = [types.FunctionCall(name="exported__media"), {"name": "unknown", "args": {}}]
    [content] = GeminiTools(tools).run(crib, calls)
    good, failed = (part.function_response for part in types.Content(**content).parts)
    assert (good.id, good.name, list(good.response)) == (None, "exported__media", ["output"])
    image, pdf = (part.inline_data for part in good.parts)
    assert (image.data, pdf.mime_type) == (base64.b64decode(PNG), "application/pdf")
    assert failed.response["error"].startswith("Error (UNKNOWN_TOOL)")


def test_a_blocked_prompt_has_no_calls(crib, types):
    blocked = types.GenerateContentResponse(prompt_feedback={"block_reason": "SAFETY"})
    empty = types.GenerateContentResponse(candidates=[{"finish_reason": "SAFETY"}])
    assert GeminiTools([]).run(crib, blocked) == GeminiTools([]).run(crib, empty) == []


def test_the_manuals_loop(crib, model, types):
    call = ("exported__tagged", {"tags": {"$ref": "snake_case"}})
    model.replies += [reply("gemini", call), reply("gemini")]
    ran = run_from_manual("Gemini", crib=crib, MODEL="scripted")
    sent = [types.Tool(**tool).model_dump(exclude_none=True) for tool in model.requests[0]["tools"]]
    assert sent == ran["tools"].definitions
    answer = {"id": "c0", "name": call[0], "response": {"output": '{"$ref":"snake_case"}'}}
    assert model.requests[1]["contents"][-1]["parts"] == [{"functionResponse": answer}]
    content = ran["contents"][1]
    for given in (content, content.parts, [content.parts[1].function_call], content.model_dump()):
        assert ran["tools"].run(crib, given) == ran["contents"][2:]
