"""A source's parameters that come from the caller's identity."""

import json

import pytest

from tests.support.upstream import Answer
from tests.workers.toolkits.sources.mcp.scripted import READ, tool
from tests.workers.toolkits.sources.mcp.servers import HttpScript
from toolcrib_worker import ConfigError
from toolcrib_worker.testing import LocalGateway, running
from toolcrib_worker.toolkits.sources import mcp

ID = {"$ref": "#/components/schemas/Id"}
BODY = {"type": "object", "properties": {"customer": ID}}
API = {
    "openapi": "3.0.3",
    "components": {"schemas": {"Id": {"type": "integer", "description": "An id. " * 30}}},
    "paths": {
        "/orders/{customer}": {
            "get": {
                "operationId": "orders",
                "parameters": [
                    {"name": "customer", "in": "path", "required": True, "schema": ID},
                    {"name": "after", "in": "query", "schema": ID},
                ],
            }
        },
        "/orders": {
            "post": {
                "operationId": "place",
                "requestBody": {"content": {"application/json": {"schema": BODY}}},
            }
        },
    },
}


def test_an_openapi_parameter_is_bound_and_one_that_cannot_be_is_left_out(upstream):
    upstream.default = lambda request: Answer(body=API if request.target == "/spec" else {})
    settings = {"spec": f"{upstream.url}/spec", "bind": {"customer": "user.subject"}}
    config = {
        "toolkits": [{"toolkit": "openapi", "name": "api", "config": settings}],
        "roles": {"backend": {"act_as": "customer"}, "customer": {"allow": "api.**"}},
    }
    with LocalGateway(config=config) as gateway:
        key = gateway.add_user("shop", "backend")
        with gateway.client(key) as backend:
            ana = backend.as_user("7")
            [orders] = ana.tools.list()
            assert [parameter.name for parameter in orders.input_parameters] == ["after"]
            assert ana.tools.call(orders.path, {"customer": 8}).error_code == "INVALID_ARGUMENTS"
            ana.tools.call(orders.path).raise_for_error()
    assert upstream.last.target == "/orders/7"


async def test_only_the_settings_bind_an_mcp_servers_parameter():
    properties = {"account": {"type": "string"}, "mail": {"x-from": "user.claims.email"}}
    with HttpScript(tools=[tool("look", READ, inputSchema={"properties": properties})]) as server:
        async with running(mcp, {"url": server.url, "bind": {"account": "user.name"}}) as kit:
            marked = json.loads(kit.tools[0].input_schema_json)["properties"]
        assert marked == {"account": {"type": "string", "x-from": "user.name"}, "mail": {}}
        with pytest.raises(ConfigError, match='Did you mean "account"'):
            async with running(mcp, {"url": server.url, "bind": {"acount": "user.name"}}):
                pass
