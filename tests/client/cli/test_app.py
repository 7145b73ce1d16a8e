"""What all commands share: finding the gateway, errors and exit codes."""

import re
import subprocess
import sys

import pytest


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


@pytest.mark.parametrize(
    "group",
    ["approvals", "configurations", "hosts", "plugins", "prompts", "resources", "sources", "users"],
)
def test_a_group_with_no_command_lists(cli, group):
    bare = cli(group, "--json")
    assert (bare.code, bare) == (0, cli(group, "list", "--json"))
    assert "Commands:" in cli(group, "--help").out


def test_options_before_a_groups_command_are_that_commands(cli, tmp_path, monkeypatch):
    assert cli("resources", "--json", "search", "nothing").json == []
    assert cli("resources", "--prefix", "search", "--json").json == []
    monkeypatch.delenv("TOOLCRIB_KEY")
    elsewhere = cli("configurations", "--data-dir", str(tmp_path), "disable", "demo")
    assert f"No gateway is serving from {tmp_path}" in elsewhere.err


def test_the_commands_load_without_grpc():
    code = "import sys, toolcrib._cli.app; sys.exit('grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
