"""What gets a row, and who may read it."""

import contextlib
import json
import re
import time

import pytest

from tests.support.overseen import BANK_CODE
from tests.support.probing import in_background, raw_channel
from tests.support.stores import in_store, on_disk
from tests.support.waiting import eventually
from toolcrib import AuthenticationError, Client, PermissionDeniedError
from toolcrib._protocol.worker import bearer
from toolcrib.v1.audit_pb2 import ListRunsRequest
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub


@contextlib.contextmanager
def audit_log_broken(gateway):
    in_store(gateway, "ALTER TABLE audit RENAME TO mislaid")
    try:
        yield
    finally:
        in_store(gateway, "ALTER TABLE mislaid RENAME TO audit")


def test_a_row_says_who_called_what_and_how_it_ended(member, tagged):
    agent, before = member(), time.time()
    result = agent.tools.call("look", json.dumps(tagged))
    [row] = agent.runs.inspect(agent.id)
    assert (row.kind, row.user, row.role, row.subject) == ("call", agent.name, "agent", "bank.look")
    assert (row.arguments, row.outcome) == (json.dumps(tagged), "ok")
    assert (row.run_id, row.session_id, row.call_id) == (agent.id, agent.id, result.call_id)
    assert row.duration_ms == result.duration_ms > 0
    assert before <= row.at <= time.time()
    assert agent.runs.find_call(result.call_id) == [row]


def test_a_row_is_stored_without_anyone_asking_for_it(member, overseen, tagged):
    call_id = member().tools.call("bank.look", tagged).call_id
    eventually(lambda: in_store(overseen, "SELECT 1 FROM audit WHERE call_id = ?", call_id))


def test_every_failed_call_has_a_row_whatever_it_sent(member, tagged):
    reader = member("readonly")
    calls = [
        ("no\0such" * 100, "{}", "UNKNOWN_TOOL"),
        ("bank.wipe", tagged, "DENIED"),
        ("bank.look", '{"tag": "\0', "INVALID_ARGUMENTS"),
        ("bank.look", '{"token": ' + "[" * 5000, "INVALID_ARGUMENTS"),
        ("bank.unlock", {"pin": "1234"}, "TOOL_ERROR"),
    ]
    for tool, arguments, _ in calls:
        reader.tools.call(tool, arguments)
    rows = reader.runs.inspect(reader.id)
    assert [row.outcome for row in rows] == [code for _, _, code in calls]
    assert all(row.detail for row in rows)


def test_a_refused_key_and_a_refused_request_have_rows(member, overseen, overseer):
    agent, since = member(), time.time()
    with pytest.raises(PermissionDeniedError):
        agent.admin.add_user("accomplice", "admin")
    with pytest.raises(AuthenticationError), Client(overseen.address, "not-a-key-at-all"):
        pass
    rows = [row for row in overseer.runs.entries(since=since) if row.kind == "refusal"]
    assert [(row.user, row.subject) for row in rows] == [
        (agent.name, "AddUser"),
        ("", "OpenSession"),
    ]
    assert not on_disk(overseen, "not-a-key-at-all")


def test_configuring_has_rows_without_the_secrets(member, overseen):
    agent = member()
    agent.toolkits.configure("ledger", {"branch": "north", "code": "a-code-for-north"})
    agent.toolkits.configure("no_such_toolkit", {"code": "a-code-for-north"})
    made, rejected = agent.runs.inspect(agent.id)
    assert (made.kind, made.subject, made.outcome) == ("configure", "ledger", "ok")
    assert json.loads(made.arguments) == {"branch": "north", "code": "[redacted]"}
    assert made.session_id == agent.id
    assert (rejected.kind, rejected.outcome) == ("configure", "REJECTED")
    assert not on_disk(overseen, "a-code-for-north")


def test_a_host_token_has_rows_without_its_secret(overseen, overseer):
    since = time.time()
    token = overseer.admin.add_host_token("lab", ["kit"])
    overseer.admin.revoke_host_token("lab")
    rows = [row for row in overseer.runs.entries(since=since) if row.subject == "lab"]
    assert [(row.kind, row.user, row.detail) for row in rows] == [
        ("admin", "admin", "made a host token for kit"),
        ("admin", "admin", "revoked the host token"),
    ]
    assert not on_disk(overseen, token)


def test_an_approval_leaves_a_trail(member, overseer, tagged):
    agent, lead = member(), member("lead")
    approval_id = agent.tools.call("bank.wipe", tagged).approval_id
    lead.approvals.approve(approval_id, reason="Checked")
    agent.tools.call("bank.wipe", tagged)
    rows = overseer.runs.inspect(agent.id)
    assert [(row.kind, row.user, row.outcome, row.approver) for row in rows] == [
        ("call", agent.name, "APPROVAL_REQUIRED", ""),
        ("approval", lead.name, "approved", ""),
        ("call", agent.name, "ok", lead.name),
    ]
    assert {row.approval_id for row in rows} == {approval_id}
    assert "Checked" in rows[1].detail


def test_secrets_are_masked_in_arguments_and_errors(member, overseen):
    agent = member()
    agent.tools.call("bank.unlock", {"pin": "pin-of-the-door", "door": f"near {BANK_CODE}"})
    [row] = agent.runs.inspect(agent.id)
    assert json.loads(row.arguments) == {"pin": "[redacted]", "door": "near [redacted]"}
    assert row.detail == "[redacted] is wrong."
    assert not on_disk(overseen, "pin-of-the-door")


def test_a_call_that_never_found_its_schema_keeps_only_the_names_of_its_arguments(member):
    hurried = member("hurried")
    for tool in ("bank.unlcok", "bank.unlock"):
        hurried.tools.call(tool, {"pin": "pin-of-the-door", "door": "bank"})
    rows = hurried.runs.inspect(hurried.id)
    assert [row.outcome for row in rows] == ["UNKNOWN_TOOL", "RATE_LIMITED"]
    assert {row.arguments for row in rows} == {'{"pin":"[redacted]","door":"[redacted]"}'}
    assert 'Did you mean "bank.unlock"?' in rows[0].detail


def test_the_arguments_of_writes_are_kept_whole_and_read_in_pages(member, tagged):
    agent = member()
    sent = [json.dumps(tagged | {"value": f"{n} word " * 300_000 + "DELETE"}) for n in range(4)]
    for text in sent:
        agent.tools.call("bank.append", text).raise_for_error()
    assert [row.arguments for row in agent.runs.inspect(agent.id)] == sent


def test_the_arguments_of_a_read_are_cut(member, tagged):
    agent = member()
    agent.tools.call("bank.look", tagged | {"value": "word " * 100_000}).raise_for_error()
    [row] = agent.runs.inspect(agent.id)
    assert (len(row.arguments), row.arguments[4096:]) == (4102, " [cut]")


def test_a_running_write_has_its_row_and_one_cut_short_says_so(member, overseen, tagged, times_run):
    agent = member()
    with agent.tools.stream("bank.append", tagged | {"seconds": 600}):
        eventually(times_run)
        stored = in_store(overseen, "SELECT outcome FROM audit WHERE run_id = ?", agent.id)
        assert stored == [("started",)]
    [row] = eventually(lambda: [r for r in agent.runs.inspect(agent.id) if r.outcome != "started"])
    assert (row.outcome, row.outcome_unknown) == ("CANCELLED", True)
    assert [(run.calls, run.failures) for run in agent.runs.list()] == [(1, 1)]


def test_a_write_is_refused_if_its_row_cannot_be_stored(
    member, overseen, overseer, tagged, times_run
):
    agent = member()
    approval_id = agent.tools.call("bank.wipe", tagged).approval_id
    overseer.approvals.approve(approval_id)
    agent.runs.list()  # Nothing else is left waiting, so that the writes' own rows are what fails.
    with audit_log_broken(overseen):
        refused = [agent.tools.call(tool, tagged) for tool in ("bank.wipe", "bank.append")]
        assert times_run() == 0
    for result in refused:
        assert (result.error_code, result.retryable) == ("OVERLOADED", True)
        assert "audit log cannot be written" in result.error
    assert re.search("The store failed: .*audit", overseen.log)

    assert agent.approvals.get(approval_id).status == "approved"
    assert agent.tools.call("bank.wipe", tagged).data == 1
    outcomes = [row.outcome for row in agent.runs.inspect(agent.id)]
    assert outcomes == ["APPROVAL_REQUIRED", "OVERLOADED", "OVERLOADED", "ok"]


def test_writes_at_once_each_have_one_row(member, tagged):
    agent = member()
    calls = [in_background(agent.tools.call, "bank.append", tagged) for _ in range(40)]
    expected = sorted((call.result().call_id, "ok") for call in calls)
    assert sorted((r.call_id, r.outcome) for r in agent.runs.inspect(agent.id)) == expected
    assert [(run.calls, run.failures) for run in agent.runs.list()] == [(40, 0)]


def test_a_run_is_a_session_a_given_id_or_one_call(member, overseen, tagged):
    agent = member(session=False)
    alone = agent.tools.call("bank.look", tagged).call_id
    with agent.session() as turn:
        turn.tools.call("bank.look", tagged)
        turn.tools.call("bank.look", tagged, run_id="nightly")
    agent.tools.call("nothing", run_id="nightly")
    expected = [("nightly", 2, 1), (turn.id, 1, 0), (alone, 1, 0)]
    assert [(run.id, run.calls, run.failures) for run in agent.runs.list()] == expected

    with raw_channel(overseen.address) as channel:
        rpc, key = GatewayServiceStub(channel).ListRuns, bearer(agent.key)
        first = rpc(ListRunsRequest(page_size=2), metadata=key)
        last = rpc(ListRunsRequest(page_token=first.next_page_token), metadata=key)
    assert ([run.id for run in last.runs], last.next_page_token) == ([alone], "")


def test_only_an_admin_reads_the_rows_of_others(member, overseer, tagged):
    ana, bo, run_id = member(), member(), tagged["tag"]
    call_id = ana.tools.call("bank.look", tagged, run_id=run_id).call_id
    assert bo.runs.inspect(run_id) == bo.runs.find_call(call_id) == bo.runs.list() == []
    for read in (bo.runs.entries, lambda: bo.runs.list(user=ana.name)):
        with pytest.raises(PermissionDeniedError):
            read()
    bo.tools.call("bank.look", tagged, run_id=run_id)
    assert [row.user for row in bo.runs.inspect(run_id)] == [bo.name]
    assert [row.user for row in overseer.runs.inspect(run_id)] == [ana.name, bo.name]
    assert [(run.id, run.calls) for run in overseer.runs.list(user=ana.name)] == [(run_id, 1)]
