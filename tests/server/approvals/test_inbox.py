"""Who sees and decides a request."""

import pytest

from tests.server.approvals.test_gate import ask
from tests.support.probing import in_background, raw_channel
from toolcrib import InvalidRequestError, NotFoundError, PermissionDeniedError
from toolcrib._protocol.worker import bearer
from toolcrib.v1.approvals_pb2 import ListApprovalsRequest
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub


@pytest.mark.parametrize("role", ["agent", "lead"])
def test_with_approval_other_the_caller_can_never_approve(role, member, tagged):
    caller = member(role)
    approval_id = ask(caller, tagged)
    assert not caller.approvals.get(approval_id).can_approve
    with pytest.raises(PermissionDeniedError, match="cannot approve its own"):
        caller.approvals.approve(approval_id)
    assert caller.approvals.deny(approval_id).status == "denied"


def test_an_approver_has_only_the_requests_that_match_their_patterns(member, tagged):
    agent, lead, owner = member(), member("lead"), member("owner")
    wipe, send = ask(agent, tagged), ask(agent, tagged, "bank.send")
    assert [a.id for a in lead.approvals.list() if a.user == agent.name] == [wipe]
    assert owner.approvals.list() == []
    for stranger, approval_id in [(lead, send), (owner, wipe), (lead, "a_\0")]:
        for action in (stranger.approvals.get, stranger.approvals.approve, stranger.approvals.deny):
            with pytest.raises(NotFoundError):
                action(approval_id)
    decided = lead.approvals.approve(wipe, reason="Checked")
    assert (decided.status, decided.decided_by) == ("approved", lead.name)
    assert [a.id for a in agent.approvals.list()] == [send]
    assert [a.id for a in agent.approvals.list(decided=True)] == [send, wipe]


def test_waiting_ends_with_the_decision_or_the_timeout(member, overseer, tagged):
    agent = member()
    approval_id = ask(agent, tagged)
    waiting = in_background(agent.approvals.wait, approval_id)
    assert agent.approvals.wait(approval_id, timeout=0.05).status == "pending"
    assert not waiting.done()
    overseer.approvals.approve(approval_id)
    assert waiting.result().status == "approved"


def test_an_unused_approval_can_be_taken_back_and_a_denial_is_final(member, overseer, tagged):
    agent = member()
    approval_id = ask(agent, tagged)
    overseer.approvals.approve(approval_id)
    overseer.approvals.deny(approval_id)
    with pytest.raises(InvalidRequestError, match="is denied"):
        overseer.approvals.approve(approval_id)
    assert agent.tools.call("bank.wipe", tagged).error_code == "APPROVAL_DENIED"


def test_a_used_approval_cannot_be_decided_again(member, overseer, tagged):
    agent = member()
    approval_id = ask(agent, tagged)
    overseer.approvals.approve(approval_id)
    agent.tools.call("bank.wipe", tagged).raise_for_error()
    for action in (overseer.approvals.approve, overseer.approvals.deny):
        with pytest.raises(InvalidRequestError, match="is used"):
            action(approval_id)


def test_a_list_is_paged_and_leaves_out_large_arguments(member, overseen, tagged):
    agent = member()
    large = tagged | {"value": "x" * 200_000}
    asked = [ask(agent, arguments) for arguments in (large, tagged, tagged | {"value": 1})]
    with raw_channel(overseen.address) as channel:
        rpc, key = GatewayServiceStub(channel).ListApprovals, bearer(agent.key)
        first = rpc(ListApprovalsRequest(page_size=2), metadata=key)
        last = rpc(ListApprovalsRequest(page_token=first.next_page_token), metadata=key)
    assert [a.id for a in (*first.approvals, *last.approvals)] == asked[::-1]
    assert (last.approvals[0].arguments_json, last.next_page_token) == ("", "")
    assert agent.approvals.get(asked[0]).arguments == large
