"""The official TypeScript client. It needs Node.js, so `make conformance` runs this file."""

import json
import subprocess
import sys

import pytest

from tests.client.bridge.editors import LEGACY, MODERN
from tests.support import node


@pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", LEGACY)])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_it_lists_calls_sees_progress_and_approves(gateway, new_key, transport, mode, revision):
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
