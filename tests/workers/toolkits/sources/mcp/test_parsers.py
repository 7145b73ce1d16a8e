import json

from hypothesis import given
from hypothesis import strategies as st
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from toolcrib_worker.toolkits.sources._mcp._program import grant_hint
from toolcrib_worker.toolkits.sources._mcp._session import STATELESS, WITH_HANDSHAKE
from toolcrib_worker.toolkits.sources._mcp._stdio import Lines
from toolcrib_worker.toolkits.sources._mcp._transport import read_messages


def test_the_revisions_are_those_of_the_official_sdk():
    assert (WITH_HANDSHAKE, (STATELESS,)) == (HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS)


@given(st.lists(st.integers(0, 600), max_size=6), st.integers(20, 700))
def test_lines_are_the_same_however_the_stream_is_cut(lengths, step):
    lines = [(bytes(range(11, 212)) * 3)[:length] for length in lengths]
    stream, found = b"".join(line + b"\n" for line in lines), []
    splitter = Lines(found.append, lambda *ends: found.append(ends), limit=300)
    for at in range(0, len(stream), step):
        splitter.feed(stream[at : at + step])
    assert found == [line if len(line) <= 300 else (line[:200], line[-200:]) for line in lines]


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "é", '"'])).map("".join))
def test_only_half_a_character_is_replaced(text):
    [message] = read_messages(json.dumps({"id": 1, "result": text}).encode())
    assert message.result == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def test_what_is_not_a_message_is_passed_over():
    for raw in (b"", b"\xff", b"[" * 100_000, b'{"method": "GET", "level": 3}', b"[1]"):
        assert read_messages(raw) == []
    assert len(read_messages(b'\xef\xbb\xbf[{"id":1,"result":{}},{"id":2,"error":{}}]\r')) == 2


@given(
    st.text("ab_-é", min_size=1).map("/missing/{}".format),
    st.sampled_from(
        [
            "PermissionError: [Errno 13] Permission denied: '{}'",
            "Error: EACCES: permission denied, open '{}'",
            "/bin/sh: 1: {}: Permission denied",
            "failed to open file `{}`: Permission denied (os error 13)",
        ]
    ),
)
def test_a_refusal_to_create_a_file_names_its_folder(path, line):
    hint = grant_hint(f"in /other\n{line.format(f'{path}/new.txt')}", starting=False)
    assert f'write: ["{path}"]' in hint


def test_a_refusal_by_somebody_else_gets_no_hint():
    assert grant_hint("Permission denied by https://example.com/a", starting=False) == ""
