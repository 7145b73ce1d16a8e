"""Each kind of body is sent as the document declares it."""

import email
import email.policy
from urllib.parse import parse_qsl

import pytest

from tests.workers.toolkits.sources.openapi.documents import (
    BINARY,
    INTEGER,
    OBJECT,
    STRING,
    array,
    having,
    operation,
    ref,
    taking,
)

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
PATCH = [{"op": "remove", "path": "/a"}]


def parts(sent):
    head = f"content-type: {sent.headers['content-type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["content-type"],
            part.get_payload(decode=True),
        )
        for part in email.message_from_bytes(
            head + sent.body, policy=email.policy.HTTP
        ).iter_parts()
    ]


def offering(**schemas):
    content = {f"application/{name}": {"schema": schema} for name, schema in schemas.items()}
    return operation(method="patch", requestBody={"content": content})


@pytest.mark.parametrize(
    ("declared", "schema", "value", "sent_as", "body"),
    [
        ("application/json", array(INTEGER), [1, 2], None, b"[1,2]"),
        ("application/json", STRING, '{"a":1}', None, b'"{\\"a\\":1}"'),
        ("application/json", OBJECT | {"nullable": True}, None, None, b"null"),
        ("application/json-patch+json", OBJECT, PATCH, None, b'[{"op":"remove","path":"/a"}]'),
        ("application/vnd.api+json; v=2", OBJECT, {}, None, b"{}"),
        ("*/*", OBJECT, {"a": 1}, "application/json", b'{"a":1}'),
        ("application/x-ndjson", array(OBJECT), [{"a": 1}, {}], None, b'{"a":1}\n{}\n'),
        ("application/yaml", OBJECT, {"a": 1}, None, b'{"a":1}'),
        ("text/plain", STRING, "a\r\nb", None, b"a\r\nb"),
        ("text/csv", BINARY, "é", "text/csv; charset=utf-8", "é".encode()),
        ("text/plain; charset=latin-1", STRING, "é", None, b"\xe9"),
        ("application/octet-stream", BINARY, "AP8=", None, b"\x00\xff"),
        ("application/octet-stream", STRING | {"format": "byte"}, "AP8=", None, b"AP8="),
        ("application/pdf", None, {"text": "AP8="}, None, b"AP8="),
        (
            "image/*",
            BINARY,
            {"base64": "AP\n8", "content_type": "image/png"},
            "image/png",
            b"\0\xff",
        ),
        ("application/xml", OBJECT, "<a/>", None, b"<a/>"),
        (FORM, STRING, "a=1", None, b"a=1"),
    ],
)
async def test_a_body_is_sent_as_declared(send, declared, schema, value, sent_as, body):
    sent = await send(taking(schema, declared), {"body": value})
    assert (sent.headers["content-type"], sent.body) == (sent_as or declared, body)


async def test_numbers_keep_their_digits(send):
    body = '{"a":9007199254740993,"b":1.10,"c":0.1234567890123456789012}'
    assert (await send(taking(OBJECT), f'{{"body": {body}}}')).body == body.encode()


async def test_a_form(send):
    encoding = {"deep": {"style": "deepObject"}, "csv": {"explode": False}}
    body = {"s": "a&b", "l": [1, 2], "csv": [1, 2], "o": {"a": 1}, "deep": {"a": {"b": [True]}}}
    sent = await send(taking(OBJECT, FORM, encoding), {"body": body})
    assert sent.headers["content-type"] == FORM
    assert parse_qsl(sent.body.decode()) == [
        *[("s", "a&b"), ("l", "1"), ("l", "2"), ("csv", "1,2")],
        *[("o", '{"a":1}'), ("deep[a][b][]", "true")],
    ]


async def test_multipart(send):
    schemas = {"Upload": {"allOf": [having(scan=ref("File"), more=array(BINARY))]}, "File": BINARY}
    api = taking(ref("Upload"), MULTIPART, {"scan": {"contentType": "image/png"}}, schemas=schemas)
    more = [{"text": "a,b", "filename": 'é".csv'}, "AA=="]
    sent = await send(api, {"body": {"scan": "AP8=", "more": more, "n": [1, 2], "o": {"a": 1}}})
    assert parts(sent) == [
        ("scan", "scan", "image/png", b"\x00\xff"),
        ("more", "é%22.csv", "text/csv", b"a,b"),
        ("more", "more", "application/octet-stream", b"\x00"),
        ("n", None, None, b"1"),
        ("n", None, None, b"2"),
        ("o", None, "application/json", b'{"a":1}'),
    ]


@pytest.mark.parametrize(
    "file",
    [{}, STRING | {"contentMediaType": "image/png"}, {"anyOf": [BINARY, {"type": "null"}]}],
)
async def test_files_as_openapi_3_1_declares_them(send, file):
    sent = await send(taking(having(f=file), MULTIPART, version="3.1.0"), {"body": {"f": "AP8="}})
    assert parts(sent) == [("f", "f", "application/octet-stream", b"\x00\xff")]


async def test_a_file_that_is_not_base64_is_refused(attach, upstream):
    result = await (await attach(taking(BINARY, "image/png"))).call("t.op", {"body": "hi, you"})
    assert (result.error_code, upstream.received) == ("INVALID_ARGUMENTS", [])
    assert '{"text": "..."}' in result.error


async def test_xml_follows_the_schemas_layout(send):
    pet = having(
        id=INTEGER | {"xml": {"attribute": True}},
        name=STRING,
        tags=array(STRING | {"xml": {"name": "tag"}}) | {"xml": {"wrapped": True}},
        urls=array(STRING),
    )
    api = taking(ref("Pet"), "text/xml", schemas={"Pet": pet | {"xml": {"namespace": "urn:p"}}})
    sent = await send(api, {"body": {"urls": ["u", "v"], "tags": ["a"], "name": "<&", "id": 1}})
    assert sent.body.decode() == (
        '<Pet xmlns="urn:p" id="1"><name>&lt;&amp;</name><tags><tag>a</tag></tags>'
        "<urls>u</urls><urls>v</urls></Pet>"
    )


async def test_json_is_preferred_among_notations_of_one_value(attach, upstream):
    kit = await attach(offering(xml=OBJECT, **{"json-patch+json": OBJECT}, json=OBJECT))
    assert list(kit.tools[0].input_schema["properties"]) == ["body"]
    await kit.call("t.op", {"body": {}})
    assert upstream.last.headers["content-type"] == "application/json"
    await kit.call("t.op", {})
    assert (upstream.last.headers["content-type"], upstream.last.body) == (None, b"")


async def test_the_caller_picks_among_bodies_that_differ(attach, upstream):
    kit = await attach(offering(**{"json-patch+json": OBJECT, "merge-patch+json": OBJECT}))
    await kit.call("t.op", {"body": {"a": None}})
    await kit.call("t.op", {"body": PATCH, "content_type": "application/json-patch+json"})
    assert [(sent.headers["content-type"], sent.body[:2]) for sent in upstream.received] == [
        ("application/merge-patch+json", b'{"'),
        ("application/json-patch+json", b"[{"),
    ]


async def test_swagger_body_and_form_parameters(send, attach):
    def swagger(*parameters, **own):
        return operation(method="post", version="2.0", parameters=list(parameters), **own)

    body = {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}
    api = swagger(body, schemas={"Pet": OBJECT}, root={"consumes": ["application/hal+json"]})
    sent = await send(api, {"body": {"a": 1}})
    assert (sent.headers["content-type"], sent.body) == ("application/hal+json", b'{"a":1}')

    ids = {"name": "ids", "in": "formData", "type": "array", "items": INTEGER, "required": True}
    sent = await send(swagger(ids), {"body": {"ids": [1, 2]}})
    assert (sent.headers["content-type"], sent.body) == (FORM, b"ids=1,2")
    assert (
        "ids: is required" in (await (await attach(swagger(ids))).call("t.op", {"body": {}})).error
    )

    file = {"name": "f", "in": "formData", "type": "file"}
    sent = await send(swagger(ids, file), {"body": {"ids": [1, 2], "f": "AA=="}})
    assert parts(sent) == [
        ("ids", None, None, b"1,2"),
        ("f", "f", "application/octet-stream", b"\0"),
    ]
