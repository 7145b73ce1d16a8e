"""With OpenAI's SDK: the two adapters, the manual's loops, and the chat example."""

import io
import json
import runpy
import sys
from importlib import import_module

import pytest

from tests.client.providers.exporting import PNG, ROOT, conforms, reply, run_from_manual
from toolcrib.providers import OpenAIChatTools, OpenAIResponsesTools

CHAT = ROOT / "examples" / "chat.py"
EVERYTHING = ("image", "pdf", "audio")
MEDIA = ("exported__media", {})
DEFAULTED = ("exported__defaulted", {"n": None})


@pytest.fixture
def responses():
    """Imported here, so that only the process that runs this module waits for it."""
    return import_module("openai.types.responses")


@pytest.fixture
def chat():
    return import_module("openai.types.chat")


@pytest.mark.parametrize("strict", [False, True])
def test_definitions_have_the_sdks_types(tools, strict, responses, chat):
    for_responses = OpenAIResponsesTools(tools, strict=strict).definitions
    assert conforms(for_responses, list[responses.FunctionToolParam])
    for_chat = OpenAIChatTools(tools, strict=strict).definitions
    assert conforms(for_chat, list[chat.ChatCompletionFunctionToolParam])
    assert not conforms(for_chat, list[responses.FunctionToolParam])


def test_a_responses_output_carries_files(crib, tools, responses):
    adapter = OpenAIResponsesTools(tools, media=EVERYTHING)
    [item] = adapter.run(crib, reply("openai-responses", MEDIA))
    assert conforms(item, responses.response_input_param.FunctionCallOutput)
    text, image, pdf, sound = item["output"]
    assert text["text"] == '{"rows":1}\n\nA chart.\n\nLink: more <urn:chart>'
    assert image["image_url"] == f"data:image/png;base64,{PNG}"
    assert (pdf["filename"], sound["type"]) == ("report.pdf", "input_audio")


def test_a_chats_files_follow_all_of_its_tool_messages(crib, tools, chat):
    made = reply("openai-chat", MEDIA, DEFAULTED)
    *answers, files = OpenAIChatTools(tools, media=EVERYTHING).run(crib, made)
    assert conforms(answers, list[chat.ChatCompletionToolMessageParam])
    assert [answer["tool_call_id"] for answer in answers] == ["c0", "c1"]
    assert conforms(files, chat.ChatCompletionUserMessageParam)
    assert [part["type"] for part in files["content"]] == [
        "text",
        "image_url",
        "file",
        "input_audio",
    ]
    only, _ = OpenAIChatTools(tools, media=()).run(crib, made)
    assert only["content"].count("is left out") == 3


def test_the_manuals_responses_loop(crib, model, responses):
    model.replies += [reply("openai-responses", DEFAULTED), reply("openai-responses")]
    ran = run_from_manual("OpenAI Responses", crib=crib, MODEL="scripted")
    assert model.requests[0]["tools"] == ran["tools"].definitions
    answer = {"type": "function_call_output", "call_id": "c0", "output": "5"}
    assert model.requests[1]["input"][-1] == answer
    call = ran["items"][-2]
    assert isinstance(call, responses.ResponseFunctionToolCall)
    assert ran["tools"].run(crib, call) == ran["tools"].run(crib, ran["items"][1:3]) == [answer]


def test_the_manuals_chat_loop(crib, model):
    model.replies += [reply("openai-chat", DEFAULTED), reply("openai-chat")]
    ran = run_from_manual("OpenAI Chat Completions", crib=crib, MODEL="scripted")
    assert model.requests[0]["tools"] == ran["tools"].definitions
    answer = {"role": "tool", "tool_call_id": "c0", "content": "5"}
    assert model.requests[1]["messages"][-1] == answer
    message = ran["messages"][1]
    for given in (message, message.tool_calls, message.tool_calls[0], message.model_dump()):
        assert ran["tools"].run(crib, given) == [answer]


def test_the_chat_example_gives_each_turn_only_its_picks(gateway, key, model, monkeypatch, capsys):
    account, shred = ("demo_vault__vault_account", {}), ("exported__shred", {"title": "Emma"})
    turns = [
        ("@demo_vault Who am I?\nana\nwrong", []),
        ("@demo_vault Who am I?\nana\nopen sesame", [account]),
        ("@exported:shred @demo_vault:vault_shelves Shred it.\ny", [shred, account]),
        ("And now?", [shred]),
    ]
    for _, calls in turns[1:]:
        model.replies += [reply("openai-chat", *calls), reply("openai-chat")]
    monkeypatch.setenv("TOOLCRIB_URL", gateway.address)
    monkeypatch.setenv("TOOLCRIB_KEY", key)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(typed for typed, _ in turns)))
    monkeypatch.setattr(sys, "argv", ["chat.py", "scripted"])
    runpy.run_path(str(CHAT), run_name="__main__")

    printed = capsys.readouterr().out
    assert "@demo_vault: Needs settings." in printed
    assert "was refused by the vault" in printed
    assert 'Allow exported.shred {"title":"Emma"}?' in printed
    assert printed.count("Hello.") == 3
    offered = [{t["function"]["name"] for t in r.get("tools", ())} for r in model.requests[::2]]
    assert offered == [
        {"demo_vault__vault_account", "demo_vault__vault_shelves"},
        {"exported__shred", "demo_vault__vault_shelves"},
        set(),
    ]
    answers = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
    unknown = "Error (UNKNOWN_TOOL)"
    assert [text.split(":")[0] for text in answers] == ["ana", "Shredded Emma", unknown, unknown]
    assert "open sesame" not in printed + json.dumps(model.requests)
