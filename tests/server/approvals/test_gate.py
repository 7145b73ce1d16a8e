"""What an approval lets through, and what it does not."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.probing import raw_channel
from tests.support.stores import in_store, on_disk
from toolcrib import Client, InvalidRequestError
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub


def ask(crib, arguments, tool="bank.wipe"):
    result = crib.tools.call(tool, arguments)
    assert result.error_code == "APPROVAL_REQUIRED"
    return result.approval_id


@pytest.mark.parametrize("tool", ["bank.wipe", "bank.send"])
def test_a_destructive_call_runs_only_once_it_is_approved(
    tool, member, overseer, tagged, times_run
):
    agent = member()
    stopped = agent.tools.call(tool, tagged)
    assert (stopped.error_code, stopped.retryable) == ("APPROVAL_REQUIRED", False)
    assert f"has been asked to approve it (request {stopped.approval_id})" in stopped.error
    early = agent.tools.call(tool, tagged, approval_id=stopped.approval_id)
    assert (early.error_code, early.approval_id) == ("APPROVAL_REQUIRED", stopped.approval_id)
    assert times_run() == 0

    overseer.approvals.approve(stopped.approval_id)
    done = agent.tools.call(tool, tagged, approval_id=stopped.approval_id)
    assert (done.data, done.approval_id) == (1, stopped.approval_id)
    assert agent.approvals.get(stopped.approval_id).status == "used"

    again = agent.tools.call(tool, tagged, approval_id=stopped.approval_id)
    assert (again.error_code, times_run()) == ("APPROVAL_REQUIRED", 1)
    assert "already used" in again.error
    assert again.approval_id != stopped.approval_id


def test_a_write_that_is_not_destructive_needs_none(member, tagged):
    assert member().tools.call("bank.append", tagged).data == 1


def test_invalid_arguments_trouble_no_approver(member):
    agent = member()
    assert agent.tools.call("bank.wipe", {"tag": 1}).error_code == "INVALID_ARGUMENTS"
    assert agent.approvals.list() == []


def test_the_same_call_finds_its_request_without_an_id_however_it_is_written(
    member, overseer, tagged
):
    agent, tag = member(), tagged["tag"]
    approval_id = ask(agent, f'{{"tag": "{tag}", "value": {{"a": 1.10, "b": "é"}}}}')
    rewritten = f'{{"value":{{"b":"\\u00e9","a":1.10}},\n"tag":"{tag}"}}'
    assert ask(agent, rewritten, "wipe") == approval_id
    shown = overseer.approvals.approve(approval_id).arguments_json
    assert shown == f'{{"tag":"{tag}","value":{{"a":1.10,"b":"é"}}}}'
    assert agent.tools.call("wipe", rewritten).data == 1


def test_an_approval_is_bound_to_its_user_tool_and_arguments(member, overseer, tagged, times_run):
    agent, other = member(), member()
    exact = tagged | {"value": 9007199254740993}
    with_value, plain = ask(agent, exact), ask(agent, tagged)
    for approval_id in (with_value, plain):
        overseer.approvals.approve(approval_id)
    for caller, tool, arguments, approval_id in [
        (other, "bank.wipe", exact, with_value),
        (agent, "bank.send", tagged, plain),
        (agent, "bank.wipe", tagged | {"value": 9007199254740992}, with_value),
        (agent, "bank.wipe", exact, plain),
        (agent, "bank.wipe", exact, "a_made_up"),
    ]:
        result = caller.tools.call(tool, arguments, approval_id=approval_id)
        assert (result.error_code, result.approval_id) == ("APPROVAL_DENIED", None)
    assert ask(other, exact) != with_value
    assert times_run() == 0
    assert agent.tools.call("bank.wipe", exact, approval_id=with_value).success


def test_neither_an_approval_nor_a_grant_follows_a_name_to_other_settings(member, overseer, tagged):
    agent = member()
    agent.toolkits.configure("ledger", {"branch": "test"})
    approval_id = ask(agent, tagged, "ledger.wipe")
    overseer.approvals.approve(approval_id, for_session=True)
    assert agent.toolkits.configure("ledger", {"branch": "production"}).status == "ok"
    result = agent.tools.call("ledger.wipe", tagged, approval_id=approval_id)
    assert result.error_code == "APPROVAL_DENIED"
    assert ask(agent, tagged, "ledger.wipe") != approval_id


def test_a_write_does_not_run_on_settings_that_the_store_has_replaced(member, overseen, tagged):
    agent = member()
    agent.toolkits.configure("ledger", {"branch": "test"})
    assert agent.tools.call("ledger.append", tagged).data == 1
    in_store(overseen, "UPDATE configurations SET revision = 'new' WHERE scope_id = ?", agent.id)
    result = agent.tools.call("ledger.append", tagged)
    assert (result.error_code, result.retryable) == ("NOT_CONFIGURED", True)
    assert agent.tools.call("ledger.times", tagged).data == 1


def test_an_approval_outlives_its_session(member, overseer, tagged):
    agent = member()
    with agent.session() as turn:
        approval_id = ask(turn, tagged)
    with pytest.raises(InvalidRequestError, match="no open session"):
        overseer.approvals.approve(approval_id, for_session=True)
    assert overseer.approvals.get(approval_id).status == "pending"
    overseer.approvals.approve(approval_id)
    assert agent.tools.call("bank.wipe", tagged, approval_id=approval_id).data == 1


@pytest.mark.parametrize("approved", [False, True])
def test_an_approval_expires(approved, member, overseen, overseer, tagged, times_run):
    agent = member()
    approval = agent.approvals.get(ask(agent, tagged))
    assert approval.expires_at - approval.created_at == pytest.approx(3600)
    if approved:
        overseer.approvals.approve(approval.id)
    in_store(overseen, "UPDATE approvals SET expires_at = created_at WHERE id = ?", approval.id)
    assert agent.approvals.wait(approval.id).status == "expired"
    assert agent.approvals.list() == []
    with pytest.raises(InvalidRequestError, match="is expired"):
        overseer.approvals.approve(approval.id)
    result = agent.tools.call("bank.wipe", tagged, approval_id=approval.id)
    assert (result.error_code, times_run()) == ("APPROVAL_REQUIRED", 0)
    assert "has expired" in result.error


@pytest.mark.parametrize("named", [True, False])
def test_one_approval_runs_one_of_many_calls_at_once_through_every_rpc(
    named, member, overseen, overseer, tagged, times_run
):
    agent = member()
    approval_id = ask(agent, tagged)
    overseer.approvals.approve(approval_id)
    with raw_channel(overseen.address) as channel, ThreadPoolExecutor(24) as threads:
        stub, key = GatewayServiceStub(channel), bearer(agent.key)

        def call(number):
            request = pb.CallToolRequest(
                tool="bank.wipe",
                arguments_json=json.dumps(tagged),
                call_id=f"c{number}",
                approval_id=approval_id if named else "",
            )
            if number % 3 == 0:
                return stub.CallTool(request, metadata=key).result
            if number % 3 == 1:
                return [*stub.StreamTool(pb.StreamToolRequest(call=request), metadata=key)][
                    -1
                ].result
            [reply] = stub.CallTools(iter([pb.CallToolsRequest(calls=[request])]), metadata=key)
            return reply.results[0]

        codes = sorted(result.error_code for result in threads.map(call, range(24)))
    assert codes == ["", *["APPROVAL_REQUIRED"] * 23]
    assert times_run() == 1
    assert len(agent.approvals.list()) == 1


def test_a_denial_gives_its_reason_and_the_call_may_then_be_asked_anew(
    member, overseer, tagged, times_run
):
    agent = member()
    approval_id = ask(agent, tagged)
    overseer.approvals.deny(approval_id, reason="Not on a Friday")
    denied = agent.tools.call("bank.wipe", tagged)
    assert denied.error_code == "APPROVAL_DENIED"
    assert denied.error == "admin denied the call: Not on a Friday"
    assert ask(agent, tagged) != approval_id
    named = agent.tools.call("bank.wipe", tagged, approval_id=approval_id)
    assert (named.error_code, times_run()) == ("APPROVAL_DENIED", 0)


def test_a_role_preapproves_its_patterns_and_no_more(member, tagged):
    trusted = member("trusted")
    assert trusted.tools.call("bank.wipe", tagged).data == 1
    ask(trusted, tagged, "bank.send")
    assert trusted.runs.inspect(trusted.id)[0].approver == "role"


def test_a_grant_covers_one_tool_in_one_session_until_it_is_taken_back(
    member, overseen, overseer, tagged
):
    agent = member()
    approval_id = ask(agent, tagged)
    overseer.approvals.approve(approval_id, for_session=True)
    assert agent.tools.call("bank.wipe", tagged).data == 1
    with agent.session() as inner:
        assert inner.tools.call("bank.wipe", tagged | {"value": 2}).approval_id == approval_id
    ask(agent, tagged, "bank.send")
    with Client(overseen.address, agent.key) as elsewhere:
        ask(elsewhere, tagged)
    overseer.approvals.deny(approval_id)
    ask(agent, tagged | {"value": 3})


def test_pending_requests_are_capped_and_denying_one_makes_room(member, tagged):
    agent = member()
    asked = [ask(agent, tagged | {"value": n}) for n in range(10)]
    assert agent.tools.call("bank.wipe", tagged).error_code == "OVERLOADED"
    agent.approvals.deny(asked[0])
    ask(agent, tagged)


def test_a_requests_arguments_are_sealed(member, overseen, tagged):
    agent = member()
    secret = f"sealed-{tagged['tag']}"
    approval_id = ask(agent, {"tag": "", "value": {"password": secret}})
    assert agent.approvals.get(approval_id).arguments["value"] == {"password": secret}
    assert agent.runs.inspect(agent.id)
    assert on_disk(overseen, approval_id)
    assert not on_disk(overseen, secret)
