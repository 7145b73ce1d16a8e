"""The parts that need no gateway."""

import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib import LimitError, ToolResult
from toolcrib._formats import json_text
from toolcrib_server.doors.mcp.definitions import _portable
from toolcrib_server.doors.mcp.messages import decode, members
from toolcrib_server.doors.mcp.results import render
from toolcrib_server.doors.mcp.sessions import MAX_SESSIONS, McpSessions
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_server.sharing.processes import ProcessPool
from toolcrib_server.store.sealing import Sealer, new_secret_key

_values = st.sampled_from(["-0", "1.10", "1e400", '"\\"},"', '{"a": [1, {}]}', "null", "9" * 5000])
_spaces = st.text(" \t\r\n", max_size=2)
_pieces = st.sampled_from(["{", "}", '"a"', '"b"', ":", ",", "1", " ", "[]", "\f"])


@given(st.dictionaries(st.text(), _values), _spaces)
def test_members_keep_the_text_that_they_were_written_with(texts, space):
    pairs = (space.join(["", json.dumps(key), ":", text, ""]) for key, text in texts.items())
    assert members(space.join(["", "{", ",".join(pairs), "}", ""])) == texts


@given(st.integers(0, 11), st.integers(0, 2), st.lists(_pieces, max_size=3))
def test_members_takes_the_objects_that_the_strict_parser_takes(at, cut, pieces):
    parts = ["{", '"a"', ":", "1", ",", '"b"', ":", "[]", " ", "}"]
    text = "".join([*parts[:at], *pieces, *parts[at + cut :]])
    try:
        expected = json_text.parse_object(text)
    except json_text.JsonError:
        with pytest.raises(json_text.JsonError):
            members(text)
    else:
        assert {key: json.loads(value) for key, value in members(text).items()} == expected


def test_a_calls_arguments_are_passed_on_untouched():
    body = (
        '\ufeff{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":{ "a":-0 }}}\r\n'
    )
    assert decode(body.encode()).arguments_json == '{ "a":-0 }'


async def test_data_of_which_nothing_fits_leaves_a_valid_message():
    number = ToolResult(success=True, data_json="0." + "7" * 2000)
    rendered = json.loads(
        orjson.dumps(await render(number, None, "2026-07-28", 1000, ProcessPool()))
    )
    assert "structuredContent" not in rendered
    assert "none of the data" in rendered["content"][0]["text"]


async def test_a_workers_text_that_is_not_json_cannot_forge_the_message():
    forged = ToolResult(success=True, data_json='{}},"isError":true,"x":{"y":{}')
    rendered = json.loads(
        orjson.dumps(await render(forged, None, "2026-07-28", 1000, ProcessPool()))
    )
    assert "structuredContent" not in rendered
    assert rendered["isError"] is False


@pytest.mark.parametrize(
    ("schema_json", "properties"),
    [
        ("{}", {}),
        ("not JSON", {}),
        ('{"type":["object","null"],"required":true}', {}),
        ('{"properties":{"a":true,"b":false}}', {"a": {}, "b": {"not": {}}}),
    ],
)
def test_an_odd_schema_is_listed_in_a_form_that_clients_take(schema_json, properties):
    assert json.loads(_portable(schema_json).text) == {"type": "object", "properties": properties}


def test_idle_sessions_make_room_and_busy_ones_are_limited():
    sessions, role = McpSessions(Sealer(new_secret_key())), Role("agent", RoleSettings())
    ana, bo = Caller("ana", "ana", role), Caller("bo", "bo", role)

    def begin(caller):
        return sessions.find(caller, sessions.new_id(caller, "2025-11-25", False))

    for _ in range(MAX_SESSIONS + 1):
        begin(ana)
    for _ in range(MAX_SESSIONS):
        begin(ana).running[1] = object()
    with pytest.raises(LimitError):
        begin(ana)
    begin(bo)
