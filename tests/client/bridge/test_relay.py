"""Bridges to a gateway that is already running."""

import json
from dataclasses import replace

import grpc
import pytest

from tests.client.bridge.editors import LEGACY, Editor
from tests.support.proxy import Proxy
from tests.support.waiting import PATIENCE, eventually
from toolcrib import PermissionDeniedError
from toolcrib._bridge.local import LocalGateway
from toolcrib._process.local import READER
from toolcrib._protocol.limits import MAX_MESSAGE_BYTES
from toolcrib._protocol.worker import bearer
from toolcrib.v1.gateway_pb2 import CloseSessionRequest
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub

NUMBERS = "[1.10,9007199254740993,123456789012345678901234567890,0.1000000000000000000001]"


@pytest.fixture(scope="module")
def reader(gateway):
    with Editor("--data-dir", gateway.data_dir) as editor:
        yield editor


def test_numbers_and_text_cross_unchanged(reader):
    params = json.dumps(reader.params(name="probe__echo", arguments={"value": "?"}))
    value = f'{{"numbers":{NUMBERS},"text":"naïve \u2028 😀"}}'
    params = params.replace('"?"', value)
    request = f'{{"jsonrpc":"2.0","id":{2**70},"method":"tools/call","params":{params}}}'
    reader.write(f"\ufeff{request}\r")
    assert value in reader.read(id=2**70)[0]


def test_a_bad_line_gets_an_error_and_the_next_is_served(reader):
    reader.write(b"\n{\xff")
    assert reader.reply_to(None)["error"]["code"] == -32700
    assert reader.reply_to(reader.begin("no/such"))["error"]["code"] == -32601
    large = reader.begin("tools/call", name="probe__echo", value="x" * MAX_MESSAGE_BYTES)
    assert "20 MiB" in reader.reply_to(large)["error"]["message"]
    assert (
        "of 2,000,000 characters"
        in reader.call("probe__blob", size=2_000_000)["content"][1]["text"]
    )


def test_without_allow_writes_no_toolkit_writes(reader):
    assert "probe__erase" not in reader.tools()
    assert reader.call("probe__erase")["isError"]
    assert reader.call("probe__caller")["structuredContent"]["role"] == "mcp-reader"


def test_a_waiting_call_holds_up_no_other(reader):
    waiting = reader.begin("tools/call", name="probe__wait", arguments={"gate": "side by side"})
    reader.call("probe__release", gate="side by side")
    assert not reader.reply_to(waiting)["result"]["isError"]


def test_a_session_that_has_expired_is_made_anew(reader, gateway):
    def session():
        return reader.call("probe__caller")["structuredContent"]["session_id"]

    old = session()
    key = (gateway.data_dir / "mcp-reader.key").read_text().strip()
    with grpc.insecure_channel(gateway.address) as channel:
        request = CloseSessionRequest(session_id=old)
        GatewayServiceStub(channel).CloseSession(request, metadata=bearer(key))
    assert session() not in ("", None, old)


async def test_an_admins_key_is_refused(gateway):
    with pytest.raises(PermissionDeniedError, match="an admin's"):
        await LocalGateway(gateway.data_dir, READER, gateway.admin_key, None).route()


def test_a_database_that_is_down_says_so_and_is_tried_again(gateway, database, tmp_path):
    with Proxy(f"{database.host}:{database.port}") as proxy:
        proxy.refusing = True
        file = tmp_path / "shop.url"
        file.write_text(replace(database, host="127.0.0.1", port=proxy.port).url + "\r\n", "utf-16")
        arguments = ["--data-dir", gateway.data_dir, "--postgres", f"@{file}", "--name", "shop"]
        with Editor(*arguments, revision=LEGACY) as editor:
            stand_in = editor.greet().tools()["shop__connect"]
            assert "not connected" in stand_in["description"]
            assert "not connected" in editor.log
            still_down = editor.call("shop__connect")
            assert still_down["isError"]
            assert database.password not in f"{stand_in}{still_down}{editor.log}"

            proxy.refusing = False
            assert not editor.call("shop__connect")["isError"]
            editor.read(method="notifications/tools/list_changed")
            assert "shop__connect" not in editor.tools()
            assert editor.rows("SELECT 1 AS n", "shop") == [{"n": 1}]


def test_a_remote_gateway_is_searched_and_a_broken_call_is_not_sent_again(gateway, new_key):
    key = new_key("mcp-writer")

    def counts():
        return crib.tools.call("probe.counts").data

    with (
        Proxy(gateway.http_url.removeprefix("http://")) as proxy,
        gateway.client(key) as crib,
        Editor(
            "--search",
            revision=LEGACY,
            env={"TOOLCRIB_URL": f"http://{proxy.address}/", "TOOLCRIB_KEY": key},
        ) as editor,
    ):
        assert list(editor.greet().tools()) == ["search_tools", "read_tool", "call_tool"]
        write = editor.begin("tools/call", name="probe__wait_writing")
        asking = editor.begin("tools/call", name="probe__erase")
        question = editor.read(method="elicitation/create")[1]
        eventually(lambda: "gate started" in counts())
        proxy.cut()
        for request in (write, asking):
            assert "may have run" in editor.reply_to(request)["error"]["message"]
        editor.read(method="notifications/cancelled", params={"requestId": question["id"]})
        eventually(lambda: "gate cancelled" in counts())
        assert counts()["gate started"] == 1

        editor.begin("tools/call", name="probe__wait", arguments={"gate": "last"})
        eventually(lambda: "last started" in counts())
        editor.process.terminate()
        assert editor.process.wait(PATIENCE) == 0
        eventually(lambda: "last cancelled" in counts())


def test_a_batch_is_answered_on_one_line(gateway):
    with Editor("--data-dir", gateway.data_dir) as editor:
        add = editor.params(name="probe__add", arguments={"a": 1, "b": 2})
        requests = [
            {"id": "a", "method": "tools/call", "params": add},
            {"id": "b", "method": "ping"},
        ]
        editor.write(json.dumps([{"jsonrpc": "2.0", **each} for each in requests]))
        answers = {each["id"]: each["result"] for each in editor.read()[1]}
    assert (answers["a"]["content"][0]["text"], answers["b"]) == ("3", {})
