"""What public documents do that tidy ones do not."""

import json

import pytest

from tests.support.upstream import Answer
from tests.workers.toolkits.sources.openapi.documents import (
    INTEGER,
    SECRET,
    STRING,
    having,
    operation,
    parameter,
    taking,
)

VERSION = "application/vnd.acme+json;version={}"


async def test_a_whole_number_with_a_point_goes_as_an_integer(send):
    document = operation("/orders/{id}", parameters=[parameter("id", "path", INTEGER)])
    assert (await send(document, '{"id": 7.0}')).target == "/orders/7"


@pytest.mark.parametrize(
    "schema", [STRING | {"format": "int-or-string"}, {"x-kubernetes-int-or-string": True}]
)
@pytest.mark.parametrize("port", [8080, "http"])
async def test_an_int_or_string_takes_either(send, schema, port):
    sent = await send(taking(having(port=schema)), {"body": {"port": port}})
    assert json.loads(sent.body) == {"port": port}


async def test_an_object_of_which_all_is_read_only_can_be_referred_to(attach):
    identity = INTEGER | {"readOnly": True}
    owner = having(["id"], id=identity, url=identity) | {"additionalProperties": False}
    kit = await attach(taking(having(["id"], id=identity, owner=owner)))
    body = kit.tools[0].input_schema["properties"]["body"]
    assert (list(body["properties"]), list(body["properties"]["owner"]["properties"])) == (
        ["owner"],
        ["id"],
    )
    assert (await kit.call("t.op", {"body": {"owner": {"id": 3}}})).success


@pytest.mark.parametrize("version", ["2.0", "3.0.3"])
async def test_a_parameter_with_brackets_takes_one_value_or_several(send, version):
    said = {"name": "state[]", "in": "query"} | (STRING if version == "2.0" else {"schema": STRING})
    document = operation(version=version, parameters=[said])
    several = await send(document, {"state[]": ["open", "held"]})
    assert several.target == "/f?state%5B%5D=open&state%5B%5D=held"
    assert (await send(document, {"state[]": "open"})).target == "/f?state%5B%5D=open"


async def test_required_headers_send_their_defaults_and_the_caller_may_choose(send):
    choices = STRING | {
        "default": VERSION.format(2),
        "enum": [VERSION.format(1), VERSION.format(2)],
    }
    parameters = [
        parameter("Accept", "header", choices, required=True),
        parameter("X-Version", "header", STRING | {"default": "2024"}, required=True),
    ]
    content = {"application/json": {}, "text/csv": {}}
    document = operation(parameters=parameters, responses={"200": {"content": content}})
    sent = (await send(document)).headers
    assert (sent["accept"], sent["x-version"]) == (VERSION.format(2), "2024")
    for wanted in (VERSION.format(1), "text/csv"):
        assert (await send(document, {"Accept": wanted})).headers["accept"] == wanted


@pytest.mark.parametrize("media_type", ["application/json", "text/plain"])
@pytest.mark.parametrize("reason", ["Quantit\xe9 d\xe9pass\xe9e", "Gr\xf6\xdfe", "Can\u2019t"])
async def test_a_refusal_in_a_legacy_encoding_keeps_its_text(attach, upstream, media_type, reason):
    text = f'{{"error": "{reason}"}}'
    upstream.script.append(Answer(400, text.encode("cp1252"), {"content-type": media_type}))
    result = await (await attach(operation())).call("t.op")
    assert (result.data["body"], reason in result.error) == (json.loads(text), True)


async def test_two_keys_are_both_sent_and_a_missing_one_is_named(attach, send):
    document = operation(root={"security": [{"app": [], "user": []}]})
    schemes = {n: {"type": "apiKey", "in": "query", "name": f"{n}_key"} for n in ("app", "user")}
    document["components"]["securitySchemes"] = schemes
    half = await attach(document, auth={"key": SECRET})
    assert half.warnings == ['The API also needs the key "user_key". Give it in `query.user_key`.']
    sent = await send(document, auth={"key": SECRET}, query={"app_key": "a&b"})
    assert sent.target == f"/f?app_key=a%26b&user_key={SECRET}"


async def test_a_parameters_schema_may_be_a_reference(send):
    state = {"name": "state[]", "in": "query", "schema": {"$ref": "#/components/schemas/State"}}
    version = {"name": "X-Ver", "in": "header", "required": True}
    version["schema"] = {"$ref": "#/components/schemas/Version"}
    document = operation(parameters=[state, version])
    document["components"]["schemas"] = {"State": {"enum": ["a", "b"]}, "Version": {"default": "2"}}
    sent = await send(document, {"state[]": ["a", "b"]})
    assert (sent.target.count("state"), sent.headers["x-ver"]) == (2, "2")
