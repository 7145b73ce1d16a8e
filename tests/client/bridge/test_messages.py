import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared import inbound

from toolcrib._bridge.routing import RoutingHeaders, header_value
from toolcrib._formats.jsonrpc import Malformed, Message

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
scalars = st.none() | st.booleans() | st.integers() | st.text()
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=5)
members = st.sampled_from(["id", "method", "params", "result", "error"])


@settings(max_examples=40)
@given(st.dictionaries(members, values), st.sampled_from([None, 1]))
def test_any_object_is_refused_or_kept_on_one_line(body, indent):
    try:
        message = Message.read(json.dumps(body, indent=indent, ensure_ascii=False).encode())
    except Malformed:
        return
    assert b"\n" not in message.encode()
    assert json.loads(message.encode()) == body
    assert all(map(str.isascii, RoutingHeaders().of(message).values()))


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"[" * 100_000, -32700),
        (b'[{"method": "ping", "id": 1}]', -32600),
        (b'{"method": "ping", "id": null}', -32600),
        (b'{"method": "ping", "id": true}', -32600),
        (b'{"id": 1}', -32600),
    ],
    ids=range(7),
)
def test_what_is_no_message_gets_the_code_of_its_fault(text, code):
    with pytest.raises(Malformed) as refusal:
        Message.read(text)
    assert refusal.value.code == code


def test_a_changed_message_keeps_its_other_numbers():
    numbers = b'"result":[1.10,1e400,123456789012345678901234567890]'
    message = Message.read(b'\xef\xbb\xbf{"id":1,' + numbers + b"}\r\n")
    assert message.replace(id="b").encode() == b'{"jsonrpc":"2.0","id":"b",' + numbers + b"}"


@given(st.text() | st.text(" =?a\n").map("=?base64?{}?=".format))
def test_the_sdk_reads_a_header_as_it_was_meant(text):
    assert header_value(text) == inbound.encode_header_value(text)


@given(st.text(), st.none() | st.text(), st.integers(), st.booleans())
def test_the_sdk_takes_the_headers_of_a_call(name, region, shard, dry):
    def marked(kind, header):
        return {"type": kind, "x-mcp-header": header}

    inner = {"properties": {"shard": marked("integer", "Shard"), "dry": marked("boolean", "Dry")}}
    schema = {"properties": {"region": marked("string", "Region"), "inner": inner}}
    arguments = {"region": region, "inner": {"shard": shard, "dry": dry}}
    routing = RoutingHeaders()
    routing.learn(Message.of(id=1, result={"tools": [{"name": name, "inputSchema": schema}]}))
    params = {"name": name, "arguments": arguments, "_meta": META}
    call = Message.of(id=2, method="tools/call", params=params)
    headers = routing.of(call)
    verdict = inbound.classify_inbound_request(call.body, headers=headers)
    assert isinstance(verdict, inbound.InboundModernRoute)
    assert inbound.validate_mcp_param_headers(schema, arguments, headers) is None
