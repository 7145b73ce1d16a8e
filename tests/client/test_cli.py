"""The command line, run in this process against the real gateway."""

import io
import json
import re
import sys
from dataclasses import dataclass

import pytest

from tests.support.waiting import eventually
from toolcrib._cli import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return [re.split(" {2,}", line) for line in self.out.splitlines()]


@pytest.fixture(scope="module")
def cli_key(gateway):
    """What the command line configures is saved, so it has a user of its own."""
    return gateway.add_user("cli-tests", "admin")


@pytest.fixture
def cli(gateway, cli_key, monkeypatch, capsys):
    """Runs a command. An exception that a user would see as a traceback fails the test."""
    monkeypatch.setenv("TOOLCRIB_URL", gateway.address)
    monkeypatch.setenv("TOOLCRIB_KEY", cli_key)
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")

    def run(*arguments, stdin="\n"):
        monkeypatch.setattr(sys, "argv", ["toolcrib", *arguments])
        monkeypatch.setattr(sys, "stdin", stdin and io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        return Run(ended.value.code, *capsys.readouterr())

    return run


def test_toolkits_are_a_table_or_json(cli):
    assert cli("toolkits", "--tag", "demo").table[:2] == [
        ["NAME", "ALIAS", "CATEGORY", "CONFIGURED", "DESCRIPTION"],
        ["demo", "demo_alias", "yes", "For tests."],
    ]
    [toolkit] = cli("toolkits", "--category", "demo_storage", "--json").json
    assert (toolkit["name"], toolkit["schema"]["required"]) == ("demo_vault", ["account", "token"])


def test_tools_are_a_table_or_json(cli):
    row = ["demo.typed_pair", "text [count]", "none", "Return both arguments."]
    assert cli("tools", "typed_pair").table[1] == row
    [tool] = cli("tools", "--tag", "demo_typed", "--json").json
    assert tool["input_schema"]["required"] == ["text"]


def test_an_empty_list_leaves_standard_output_clean(cli):
    assert cli("toolkits", "--tag", "none") == Run(0, "", "No toolkits match.\n")
    assert cli("tools", "--tag", "none", "--json") == Run(0, "[]\n", "")


def test_settings_come_from_pairs_files_and_standard_input_and_are_saved(cli, tmp_path):
    (file := tmp_path / "vault.json").write_text('{"Account": "overridden", "shelves": 3}')
    arguments = ["account=007", "token=@-", "--file", str(file), "--name", "safe", "--json"]
    reply = cli("configure", "demo_vault", *arguments, stdin="open sesame\r\n").json
    assert (reply["status"], reply["name"], reply["scope"]) == ("ok", "safe", "user")
    assert cli("call", "safe.vault_account") == Run(0, "007\n", "")
    assert cli("call", "safe.vault_shelves") == Run(0, "3\n", "")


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


def test_workers_are_a_table_or_json(cli):
    cli("call", "demo.mirror")
    workers = cli("workers", "--json").json
    [own] = [w for w in workers if (w["owner"], w["toolkit"]) == ("cli-tests", "demo")]
    row = [own["id"], "cli-tests", "demo", str(own["pid"]), "ready"]
    assert row in [cells[:5] for cells in cli("workers").table]


def test_a_workers_log_is_shown_and_it_is_restarted(cli):
    cli("call", "probe.shout", "size=12", "word=\x1b[2J")
    workers = cli("workers", "--json").json
    [old] = [w["id"] for w in workers if (w["owner"], w["toolkit"]) == ("cli-tests", "probe")]
    eventually(lambda: cli("workers", "log", old).out.endswith("\\x1b[2J\nend of noise\n"))
    new = cli("workers", "restart", old, "--json").json
    assert cli("call", "probe.pid", "--json").json["data"] == new["pid"]
    assert f"takes the calls of {new['id']}" in cli("workers", "restart", new["id"], "--force").out
    assert cli("workers", "log", "w_none").code == 1


def test_a_host_token_is_all_of_standard_output_and_is_never_listed(cli):
    token = cli("hosts", "add", "cli-lab", "--plugin=a", "--plugin=b").out.removesuffix("\n")
    assert re.fullmatch(r"tch_[\w-]{43}", token)
    listing = cli("hosts")
    assert listing.table[1][:2] == ["local", "(local)"]
    assert ["cli-lab", "a, b", "a, b"] in listing.table
    assert token not in listing.out + cli("hosts", "--json").out
    assert cli("hosts", "revoke", "cli-lab").code == 0
    assert "cli-lab" not in [each["name"] for each in cli("hosts", "--json").json["tokens"]]


def test_a_new_users_key_is_all_of_standard_output(cli, monkeypatch):
    monkeypatch.setenv("TOOLCRIB_KEY", cli("users", "add", "cli-ana", "--role", "agent").out[:-1])
    assert cli("workers", "--json") == Run(0, "[]\n", "")
    assert cli("users", "add", "cli-bo", "--role", "admin").code == 4


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["call", "demo.refuse", "message=No."], 1, "No. (TOOL_ERROR)"),
        (["call", "demo.miror"], 1, 'Did you mean "demo.mirror"?'),
        (["call", ""], 1, "UNKNOWN_TOOL"),
        (["call", "demo.typed_pair", "text=a", "count=x"], 1, "count: must be of type integer"),
        (["call", "demo.mirror", "value=\udcff"], 1, "INVALID_ARGUMENTS"),
        (["call", "demo.\udcff"], 2, "not valid"),
        (["call", "demo.mirror", "{'value': 1}"], 2, "line 1, column 2"),
        (["call", "demo.mirror", "[1]"], 2, "must be an object"),
        (["call", "demo.mirror", "{}", "value=1"], 2, "not both"),
        (["call", "demo.mirror", "@missing.json"], 2, '"missing.json": No such file'),
        (["call", "demo.mirror", "-"], 2, "it is empty"),
        (["call", "demo.mirror", "@."], 2, "Is a directory"),
        (["call", "demo.mirror", "--timeout", "0"], 2, "more than zero"),
        (["configure", "demo_valt"], 1, 'Did you mean "demo_vault"?'),
        (["configure", "demo_vault", "token=hunter2"], 1, "account: is required"),
        (["configure", "demo_vault", "account=a", "token=hunter2"], 1, "refused by the vault"),
        (["configure", "demo_vault", "token", "hunter2"], 2, "key=value"),
        (["configure", "demo_vault", "token=@-", "--file", "-"], 2, "Keep one"),
        (["users", "add", "cli-cy", "--role", "agnet"], 2, "agent"),
        (["tools", "--url", "hunter2"], 2, "HOST:PORT"),
        (["--url", "hunter2", "tools"], 2, "HOST:PORT"),
        (["tols"], 2, "No such command"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(cli, arguments, code, message):
    run = cli(*arguments)
    assert (run.code, run.out) == (code, "")
    assert message in run.err
    assert "hunter2" not in run.err


def test_a_closed_standard_input_reads_as_empty(cli):
    assert "it is empty" in cli("call", "demo.mirror", "-", stdin=None).err
    sys.stdin.close()


def test_an_absent_gateway_exits_with_3_and_a_wrong_key_with_4(cli, proxy, monkeypatch):
    proxy.refusing = True
    absent = cli("tools", "--url", proxy.address)
    assert (absent.code, absent.err.count("\n")) == (3, 1)
    assert proxy.address in absent.err
    monkeypatch.setenv("TOOLCRIB_KEY", "wrong")
    assert cli("tools").code == 4


def test_a_data_directory_works_before_or_after_the_command(cli, gateway, monkeypatch, tmp_path):
    monkeypatch.delenv("TOOLCRIB_KEY")
    assert cli("workers", "--data-dir", str(gateway.data_dir)).code == 0
    assert cli("--data-dir", str(gateway.data_dir), "workers").code == 0
    assert cli("workers", "--data-dir", str(tmp_path)).code == 3


def test_help_lists_the_commands_of_other_packages_too(cli):
    listed = {cells[1] for cells in cli("--help").table if len(cells) > 2}
    assert {"serve", "toolkits", "configure", "tools", "call", "workers", "users"} <= listed
    assert re.fullmatch(r"toolcrib \d\S+\n", cli("--version").out)
