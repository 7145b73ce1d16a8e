"""`toolcrib approvals`, `runs`, `inspect` and `audit`, and what `call` asks."""

import csv
import io
import json
import re
from datetime import datetime

import pytest


@pytest.fixture(scope="module")
def gateway(overseen):
    return overseen


@pytest.fixture(scope="module")
def cli_key(overseen):
    return overseen.admin_key


@pytest.fixture
def key(cli_key):
    return cli_key


@pytest.fixture
def admin(cli):
    return cli


@pytest.fixture
def as_member(admin, cli_key, monkeypatch):
    def run(client, *arguments):
        monkeypatch.setenv("TOOLCRIB_KEY", client.key)
        done = admin(*arguments)
        monkeypatch.setenv("TOOLCRIB_KEY", cli_key)
        return done

    return run


@pytest.fixture
def wipe(tagged):
    return "call", "bank.wipe", f"tag={tagged['tag']}"


def test_a_call_is_stopped_listed_approved_and_made_again(admin, as_member, member, wipe, tagged):
    agent = member()
    stopped = as_member(agent, *wipe, "--yes")
    assert stopped.code == 1
    [approval_id] = re.findall(r"approvals approve (\w+)", stopped.err)
    [row] = as_member(agent, "approvals", "list").table[1:]
    assert [*row[:2], *row[3:5]] == [approval_id, "pending", agent.name, "bank.wipe"]
    assert tagged["tag"] in admin("approvals", "show", approval_id).out
    assert as_member(agent, "approvals", "approve", approval_id).code == 4

    assert "is approved" in admin("approvals", "approve", approval_id).out
    assert as_member(agent, *wipe, "--approval", approval_id).out == "1\n"
    assert as_member(agent, "approvals", "list").err == "Nothing waits for approval.\n"
    assert as_member(agent, "approvals", "list", "--all", "--json").json[0]["status"] == "used"


def test_deny_gives_a_reason_and_approve_can_cover_a_session(admin, member, tagged):
    agent = member()
    approval_id = agent.tools.call("bank.wipe", tagged).approval_id
    assert (
        admin("approvals", "deny", approval_id, "--reason", "No", "--json").json["reason"] == "No"
    )
    assert agent.tools.call("bank.wipe", tagged).error == "admin denied the call: No"
    admin("approvals", "approve", agent.tools.call("bank.wipe", tagged).approval_id, "--session")
    assert [agent.tools.call("bank.wipe", tagged).data for _ in range(2)] == [1, 2]
    assert "No approval" in admin("approvals", "approve", "a_none").err


def test_without_a_terminal_only_yes_approves_and_no_question_is_answered(admin, wipe, times_run):
    assert (admin(*wipe, stdin="y\n").code, times_run()) == (1, 0)
    assert admin(*wipe, "--yes").out == "1\n"
    asked = admin("call", "bank.deliver", "--yes")
    assert asked.out == "cancel\n"
    assert "no terminal to answer on: Where to?" in asked.err


@pytest.mark.parametrize(("typed", "times"), [("y", 1), ("", 0)])
def test_a_terminal_is_shown_the_call_and_asked(typed, times, start, terminal, wipe, times_run):
    process = start(*wipe, "value=clear\x1b[2J", **terminal.streams)
    terminal.wait_for("Run it?")
    assert "clear\\u001b[2J" in terminal.screen()
    terminal.type(typed)
    assert (process.wait(), times_run()) == (1 - times, times)


def test_a_terminal_fills_in_a_form_until_it_fits(start, terminal):
    process = start("call", "bank.deliver", **terminal.streams)
    terminal.wait_for("city:")
    terminal.type("Oslo\n-1\nOslo\n3")
    assert process.wait() == 0
    terminal.wait_for("Oslo/3")


def test_runs_inspect_and_audit_show_one_run(admin, member, tagged):
    owner = member("owner", on_approval=lambda request: True)
    owner.tools.call("bank.wipe", tagged)
    call_id = owner.tools.call("\x1b[2J").call_id

    [run] = admin("runs", "--user", owner.name).table[1:]
    assert [*run[:2], *run[4:]] == [owner.id, owner.name, "3", "1", "\\x1b[2J"]
    assert admin("runs", "--limit", "1", "--json").json[0]["id"] == owner.id

    timeline = admin("inspect", owner.id).out
    steps = ["APPROVAL_REQUIRED", "approval bank.wipe", f"ok, approved by {owner.name}", "UNKNOWN"]
    for step, line in zip(steps, timeline.splitlines()[2:], strict=True):
        assert step in line
    assert "\x1b" not in timeline
    assert "its first rows" in admin("inspect", owner.id, "--limit", "2").err
    rows = admin("inspect", owner.id, "--json").json
    assert admin("inspect", call_id, "--json").json == rows[-1:]

    def exported(*options):
        return [json.loads(line) for line in admin("audit", *options).out.splitlines()]

    assert exported("--run", owner.id) == exported("--run", owner.id, "--json") == rows
    assert exported("--since", "1h", "--after", str(rows[0]["id"])) == rows[1:]


def test_another_users_run_and_the_whole_log_are_not_shown(as_member, member, tagged):
    ana, bo = member(), member()
    ana.tools.call("bank.look", tagged)
    assert "no run or call" in as_member(bo, "inspect", ana.id).err
    assert as_member(bo, "runs").err == "No runs yet. Each call belongs to one.\n"
    assert as_member(bo, "audit").code == 4
    assert as_member(bo, "audit", "--since", "some day").code == 2


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "a;=1"])
def test_csv_has_a_header_iso_times_and_no_formula(admin, member, formula):
    (user := member()).tools.call(formula)
    days = ["--since", "yesterday", "--until", "today"]
    out = admin("audit", *days, "--user", user.name, "--format", "csv").out
    (row,) = csv.DictReader(io.StringIO(out))
    assert datetime.fromisoformat(row["at"]).tzinfo is not None
    assert row["subject"] in (f"'{formula}", "a; =1")
    for separator in ",;":
        cells = [
            cell for line in csv.reader(io.StringIO(out), delimiter=separator) for cell in line
        ]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_a_call_repeated_after_approval_is_one_run(overseer, as_member, member, tagged):
    agent, call = member(), ["call", "bank.wipe", f"tag={tagged['tag']}"]
    as_member(agent, *call)
    overseer.approvals.approve(agent.approvals.list()[0].id)
    assert as_member(agent, *call).code == 0
    assert [(run.calls, run.failures) for run in agent.runs.list()] == [(2, 0)]
