import base64

import pytest

from tests.workers.toolkits.sources.mcp.scripted import tool
from toolcrib import Content
from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.sources import mcp
from toolcrib_worker.toolkits.sources._mcp import _http, _stdio

BYTES = b"\xfb\xff\x00\x01"
ENCODED = base64.b64encode(BYTES).decode()
IMAGE = {"type": "image", "data": ENCODED, "mimeType": "image/webp"}
NUMBERS = '{"n":9007199254740993,"big":123456789012345678901234567890,"x":1.10,"e":1E400,"i":3}'


@pytest.fixture
async def kit(remote):
    async with running(mcp, {"url": remote.url, "max_response_bytes": 2000}) as opened:
        yield opened


def plain(result):
    return [Content(**vars(each)) for each in result.content]


async def test_numbers_keep_their_digits_in_both_directions(source):
    async with source() as kit:
        assert (await kit.call("look", {"raw": NUMBERS})).data_json == NUMBERS
        await kit.call("write", NUMBERS)
        assert f'"arguments":{NUMBERS}' in (await kit.call("facts")).data["received"][-2]


async def test_an_error_with_an_image_and_structured_content_keeps_all_three(source):
    content = [{"type": "text", "text": "It broke."}, IMAGE]
    sent = {"isError": True, "content": content, "structuredContent": {"at": 3}}
    async with source() as kit:
        result = await kit.call("write", {"result": sent})
    assert (result.error_code, result.error, result.data) == ("TOOL_ERROR", "It broke.", {"at": 3})
    assert plain(result) == [Content("image", data=BYTES, mime_type="image/webp")]
    assert not result.outcome_unknown


async def test_every_kind_of_content_passes_through(kit):
    unpadded = base64.urlsafe_b64encode(BYTES).decode().rstrip("=")
    blocks = [
        {"type": "text", "text": '{"a": 1}'},
        {"type": "audio", "data": f"{unpadded[:2]}\r\n{unpadded[2:]}", "mimeType": "audio/ogg"},
        {"type": "resource_link", "uri": "x://a", "name": "A", "description": "About"},
        {"type": "resource", "resource": {"uri": "file:///d/a%20b.txt", "text": "é"}},
        {"type": "resource", "resource": {"uri": "x://b", "blob": ENCODED, "mimeType": "a/b"}},
        {"type": "video", "uri": "x://v"},
        {"type": "image", "data": "?"},
    ]
    result = await kit.call("look", {"result": {"content": blocks}})
    assert result.data is None
    assert plain(result) == [
        Content("text", '{"a": 1}'),
        Content("audio", data=BYTES, mime_type="audio/ogg"),
        Content("link", "About", name="A", uri="x://a"),
        Content("file", "", "é".encode(), "text/plain", "a b.txt", "file:///d/a%20b.txt"),
        Content("file", "", BYTES, "a/b", "b", "x://b"),
        Content("text", '{"type":"video","uri":"x://v"}'),
        Content("text", '{"type":"image","data":"?"}'),
    ]


async def test_only_text_that_repeats_the_data_is_left_out(kit):
    content = [{"type": "text", "text": each} for each in ('{ "a": 1 }', '{"a": 1.0}', "Done")]
    result = await kit.call("look", {"result": {"content": content, "structuredContent": {"a": 1}}})
    assert [each.text for each in result.content] == ['{"a": 1.0}', "Done"]


async def test_arguments_may_have_any_name(kit, remote):
    arguments = {"ctx": 1, "self": 2, "arguments": 3, "a-b": 4, "func": 5}
    assert (await kit.call("write", arguments)).success
    assert remote.sent("tools/call")[0]["params"]["arguments"] == arguments


async def test_a_protocol_error_keeps_its_message_and_data(kit):
    error = {"code": -32602, "message": "Too few", "data": {"least": 2}}
    result = await kit.call("write", {"error": error})
    assert (result.error_code, result.data) == ("INVALID_ARGUMENTS", {"least": 2})
    assert "Too few" in result.error
    assert not result.outcome_unknown


async def test_a_result_past_the_cap_fails_a_read_and_does_not_fail_a_write(kit):
    assert (await kit.call("look", {"size": 2000})).error_code == "TOO_LARGE"
    written = await kit.call("write", {"size": 2000})
    assert written.success
    assert "do not repeat" in written.content[0].text


async def test_a_message_too_large_to_read_fails_its_call_alone(source, monkeypatch):
    for transport in (_http, _stdio):
        monkeypatch.setattr(transport, "MAX_MESSAGE_BYTES", 100_000)
    async with source() as kit:
        pid = (await kit.call("facts")).data["pid"]
        result = await kit.call("write", {"size": 300_000})
        assert (result.error_code, result.outcome_unknown) == ("TOO_LARGE", True)
        assert (await kit.call("facts")).data["pid"] == pid


async def test_a_tool_that_must_run_as_a_task_does(source):
    async with source(tools=[tool("slow", execution={"taskSupport": "required"})]) as kit:
        assert (await kit.call("slow")).content[0].text == "t1 is done"


async def test_a_ping_is_answered_and_sampling_is_refused(source):
    async with source() as kit:
        assert (await kit.call("ask", {"method": "ping"})).data["result"] == {}
        refused = await kit.call("ask", {"method": "sampling/createMessage"})
        assert refused.data["error"]["code"] == -32601
