"""`toolcrib call`."""

import json
import re

import pytest

from tests.support.cli import Run


@pytest.mark.parametrize("name", ["demo.typed_pair", "demo_alias.typed_pair", "typed_pair"])
def test_pairs_take_their_types_from_the_tools_schema(cli, name):
    assert cli("call", name, "text=1", "count=2", "--json").json["data"] == ["1", 2]


def test_arguments_come_as_json_from_a_word_a_file_or_standard_input(cli, tmp_path):
    text = '{"value": {"id": 9007199254740993}}'
    (file := tmp_path / "arguments.json").write_text(text, "utf-16")
    for source in (text, f"@{file}", "-"):
        run = cli("call", "demo.mirror", source, stdin=text)
        assert run == Run(0, '{\n  "id": 9007199254740993\n}\n', "")


def test_rows_are_a_table_that_lines_up(cli):
    data = {"rows": [{"name": "東京", "n": None}, {"name": "a\nb", "n": 2}], "truncated": True}
    run = cli("call", "demo.mirror", json.dumps({"value": data}))
    assert run == Run(0, "name  n\n東京  null\na\\nb  2\n", "(2 rows, truncated)\n")


def test_streamed_rows_share_one_header(cli):
    chunks = [{"rows": [{"id": 1}]}, {"rows": []}, {"rows": [{"id": 2}]}, "end"]
    assert (
        cli("call", "demo.replay_chunks", f"chunks={json.dumps(chunks)}").out == "id\n1\n2\nend\n"
    )


@pytest.mark.parametrize(
    ("chunks", "fails", "data"), [([], False, []), ([1, "a"], False, [1, "a"]), ([1], True, [1])]
)
def test_a_stream_is_one_json_document_however_it_ends(cli, chunks, fails, data):
    arguments = json.dumps({"chunks": chunks, "then_fail": fails})
    run = cli("call", "demo.replay_chunks", arguments, "--json")
    assert (run.code, run.json["success"], run.json["data"]) == (int(fails), not fails, data)


def test_progress_goes_to_standard_error(cli):
    reports = "starting\n2/2 rows\nwarning: careful\nartifact: notes.txt (text/plain)\n"
    assert cli("call", "demo.report") == Run(0, "done\n", reports)


def test_content_is_described_or_encoded(cli):
    assert cli("call", "demo.attachments").out.splitlines() == [
        "1",
        "hello",
        "[image: image/png, 4 bytes; --json has its bytes]",
        "more urn:demo",
    ]
    assert cli("call", "demo.attachments", "--json").json["content"][1]["data"] == "iVBORw=="


def test_a_tools_text_cannot_drive_the_terminal(cli):
    text = "\x1b[2J\x9b\r\u202e[bold]"
    assert cli("call", "demo.mirror", f"value={text}").out == "\\x1b[2J\\x9b\\r\\u202e[bold]\n"
    assert cli("call", "demo.refuse", f"message={text}").err.strip().isprintable()
    as_json = cli("call", "demo.mirror", f"value={text}", "--json")
    assert as_json.out.strip().isprintable()
    assert as_json.json["data"] == text


def test_a_write_that_timed_out_comes_with_a_warning(cli):
    cli("call", "demo.mirror")  # The worker must be up, or the call would never be sent.
    run = cli("call", "demo.hold", "label=cli", "--timeout", "0.3")
    assert run.code == 1
    assert re.search(r"\(TIMEOUT\)\nCall \S+ may have taken effect", run.err)
