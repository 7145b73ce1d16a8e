"""The official Python client, through the bridge."""

import asyncio
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from tests.client.bridge.editors import LEGACY, MODERN


@pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", LEGACY)])
async def test_it_lists_calls_sees_progress_approves_and_cancels(gateway, tmp_path, mode, revision):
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
