"""The official Python and TypeScript clients. `make conformance` runs this file."""

import asyncio
import json
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from tests.client.bridge.editors import LEGACY, MODERN
from tests.support import node

pytestmark = pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", LEGACY)])


async def test_python_lists_calls_sees_progress_approves_and_cancels(
    gateway, tmp_path, mode, revision
):
    answers, asked, progress = ["decline", "accept"], [], []

    async def person(context, question):
        asked.append(question.message)
        return ElicitResult(action=answers.pop(0), content={})

    async def note(*report):
        progress.append(report)

    async def seen(event):
        while event not in (await client.call_tool("probe__counts")).structured_content:
            pass

    arguments = ["-m", "toolcrib", "mcp", "--allow-writes", f"--data-dir={gateway.data_dir}"]
    bridge = StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path)
    async with Client(bridge, mode=mode, elicitation_callback=person) as client:
        assert client.protocol_version == revision
        assert "probe__erase" in [tool.name for tool in (await client.list_tools()).tools]
        caller = (await client.call_tool("probe__caller")).structured_content
        assert caller["role"] == "mcp-writer"

        await client.call_tool("probe__narrate", progress_callback=note)
        assert progress == [(1, 2, "half")]

        before = (await client.call_tool("probe__counts")).structured_content.get("erase", 0)
        denied = await client.call_tool("probe__erase", {"what": "the logs"})
        assert "APPROVAL_DENIED" in denied.content[0].text
        approved = await client.call_tool("probe__erase", {"what": "the logs"})
        assert approved.content[0].text == str(before + 1)
        assert ["the logs" in message for message in asked] == [True, True]

        waiting = asyncio.create_task(client.call_tool("probe__wait", {"gate": mode}))
        await seen(f"{mode} started")
        waiting.cancel()
        await seen(f"{mode} cancelled")
        await asyncio.wait([waiting])


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_typescript_lists_calls_sees_progress_and_approves(
    gateway, new_key, transport, mode, revision
):
    if transport == "http":
        server = {"url": f"{gateway.http_url}/mcp", "key": new_key("mcp-writer")}
    else:
        arguments = ["-m", "toolcrib", "mcp", "--allow-writes", f"--data-dir={gateway.data_dir}"]
        server = {"command": sys.executable, "args": arguments}
    done = subprocess.run(
        [node.require(), node.PROJECT / "drive.js"],
        input=json.dumps(server | {"mode": mode}),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["revision"] == revision
    assert "probe__erase" in seen["tools"]
    assert seen["sum"]["structuredContent"] == {"result": 5}
    assert seen["progress"] == [[1, 2, "half"]]
    assert ["the logs" in message for message in seen["asked"]] == [True, True]
    assert "APPROVAL_DENIED" in seen["declined"]["content"][0]["text"]
    assert not seen["accepted"]["isError"]
