"""Servers that are slow to start, in a gateway's sandbox. `make conformance` runs this file."""

import base64
import contextlib
import gzip
import subprocess
import sys

import pytest

from tests.support import node
from tests.support.probing import data
from tests.workers.toolkits.sources.mcp import official
from tests.workers.toolkits.sources.mcp.test_through_gateway import try_the_official_server
from toolcrib_worker.testing import LocalGateway

PROGRAM = "mcp-server-everything"

# It would listen on every interface, and could not say which free port it was given.
ON_LOOPBACK = """data:text/javascript,
import { Server } from "node:net";
const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.error(this.address().port));
};"""


@contextlib.contextmanager
def over_http():
    runtime, script = node.command(PROGRAM)
    command = [runtime, "--import", ON_LOOPBACK, script, "streamableHttp"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            yield {"url": f"http://127.0.0.1:{int(server.stderr.readline())}/mcp"}
        finally:
            server.kill()


def over_stdio():
    runtime, script = map(str, node.command(PROGRAM))
    settings = {"command": runtime, "args": [script, "stdio"], "env": {"OWN": "its own"}}
    settings["network"] = []
    return contextlib.nullcontext(settings)


@pytest.fixture(scope="module")
def gateway():
    with LocalGateway(config={"sandbox": "required"}, env={"OURS": "the gateway's"}) as started:
        yield started


@pytest.fixture(scope="module", params=[over_stdio, over_http])
def crib(gateway, request):
    def answer(question):
        return {"name": "Ana"} if "name" in question.schema["properties"] else False

    with request.param() as settings, gateway.client(on_elicit=answer) as client:
        reply = client.toolkits.configure("mcp", settings, name="all")
        assert (reply.status, reply.warnings) == ("ok", []), reply.message
        client.is_local = "command" in settings
        yield client


def content(crib, tool, **arguments):
    return crib.tools.call(f"all.{tool}", arguments).raise_for_error().content


def said(crib, tool, **arguments):
    return "\n".join(each.text for each in content(crib, tool, **arguments))


def test_every_tool_is_listed_with_its_side_effects(crib):
    tools = {tool.name: tool for tool in crib.tools.list() if tool.toolkit == "mcp"}
    assert len(tools) == 14
    effects = [tools[name].side_effects for name in ("echo", "toggle_simulated_logging")]
    assert effects == ["read", "write"]


def test_text_data_and_errors(crib):
    assert said(crib, "echo", message="é\u2028😀") == "Echo: é\u2028😀"
    assert "is 5." in said(crib, "get_sum", a=2, b=3)
    assert "humidity" in data(crib, "all.get_structured_content", {"location": "Chicago"})
    assert crib.tools.call("all.get_sum", {"a": "two"}).error_code == "INVALID_ARGUMENTS"
    assert "resourceId" in crib.tools.call("all.get_resource_reference", {"resourceId": 0}).error


def test_images_links_and_files(crib):
    assert content(crib, "get_tiny_image")[1].data.startswith(b"\x89PNG")
    annotated = content(crib, "get_annotated_message", messageType="error", includeImage=True)
    assert [each.kind for each in annotated] == ["text", "image"]
    links = content(crib, "get_resource_links", count=2)
    assert [each.kind for each in links] == ["text", "link", "link"]
    for kind in ("Text", "Blob"):
        assert b"Resource 1" in content(crib, "get_resource_reference", resourceType=kind)[1].data
    inline = f"data:text/plain;base64,{base64.b64encode(b'hello').decode()}"
    [packed] = content(crib, "gzip_file_as_resource", data=inline, outputType="resource")
    assert gzip.decompress(packed.data) == b"hello"


def test_what_it_sends_unasked_disturbs_nothing(crib):
    for tool in ("toggle_simulated_logging", "toggle_subscriber_updates"):
        assert [said(crib, tool).split()[0] for _ in range(2)] == ["Started", "Stopped"]


def test_only_a_program_is_kept_from_the_gateways_environment(crib):
    env = said(crib, "get_env")
    assert ('"OWN"' in env, '"OURS"' in env) == (crib.is_local, False)


def test_a_question(crib):
    assert "Name: Ana" in said(crib, "trigger_elicitation_request")


def test_a_task_with_a_question(crib):
    assert "User declined" in said(crib, "simulate_research_query", topic="x", ambiguous=True)


def test_progress_and_cancellation(crib):
    tool, events = "all.trigger_long_running_operation", []
    data(crib, tool, {"duration": 0.1, "steps": 2}, on_event=events.append)
    assert [event.data["progress"] for event in events] == [1, 2]
    with crib.tools.stream(tool, {"duration": 60, "steps": 600}) as running:
        next(iter(running))
    assert said(crib, "echo", message="still there")


def test_the_official_python_sdks_server_over_stdio(gateway):
    def answer(question):
        client.asked.append(question.message)
        return {"colour": "blue"}

    with gateway.client(on_elicit=answer) as client:
        client.asked = []
        settings = {"command": sys.executable, "args": [official.__file__]}
        assert client.toolkits.configure("mcp", settings, name="new_stdio").status == "ok"
        try_the_official_server(client, "new_stdio")
