"""`crib.approvals`, and deciding in line."""

import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from toolcrib._client.calls import Call
from toolcrib._client.encoding import to_json
from toolcrib._client.link import View
from toolcrib._client.rpc import AsyncGroup, Group, Operation, as_model, awaits, blocks, pages, send
from toolcrib._formats import json_text
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.models import ToolEvent, ToolResult
from toolcrib._protocol.oversight import Approval, Elicitation
from toolcrib.v1 import approvals_pb2 as pb

_LONGEST_POLL = 25.0


def list_approvals(view: View, *, decided: bool = False) -> Operation[list[Approval]]:
    """Your own pending requests, and those that you may decide. With `decided`, the rest too."""
    replies = yield from pages(
        view, pb.ListApprovalsRequest(include_decided=decided), pb.ListApprovalsResponse
    )
    return [as_model(Approval, each) for reply in replies for each in reply.approvals]


def get(view: View, approval_id: str) -> Operation[Approval]:
    """One approval, with its arguments whatever their size."""
    return wait(view, approval_id, timeout=0)


def wait(view: View, approval_id: str, *, timeout: float | None = None) -> Operation[Approval]:
    """The approval once it is decided or has expired, or as it is after `timeout` seconds."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        seconds = min(max(deadline - time.monotonic(), 0), _LONGEST_POLL)
        request = pb.GetApprovalRequest(approval_id=approval_id, wait_ms=int(seconds * 1000))
        reply = yield from send(view, request, pb.GetApprovalResponse)
        if reply.approval.status != "pending" or seconds < _LONGEST_POLL:
            return as_model(Approval, reply.approval)


def preview(view: View, approval_id: str) -> Operation[Approval]:
    """Run a pending call's preview now. Free SQL is previewed only this way."""
    request = pb.PreviewApprovalRequest(approval_id=approval_id)
    return as_model(Approval, (yield from send(view, request, pb.PreviewApprovalResponse)).approval)


def _changes(view: View, after: int) -> Operation[tuple[list[Approval], int]]:
    request = pb.WatchApprovalsRequest(after=after, wait_ms=int(_LONGEST_POLL * 1000))
    reply = yield from send(view, request, pb.WatchApprovalsResponse)
    return [as_model(Approval, each) for each in reply.approvals], reply.revision


def _decide(view: View, request: pb.DecideApprovalRequest) -> Operation[Approval]:
    return as_model(Approval, (yield from send(view, request, pb.DecideApprovalResponse)).approval)


def approve(
    view: View, approval_id: str, *, reason: str = "", for_session: bool = False
) -> Operation[Approval]:
    """Let the call go through once, or with `for_session` its tool until its session ends."""
    request = pb.DecideApprovalRequest(
        approval_id=approval_id, approve=True, reason=reason, for_session=for_session
    )
    return _decide(view, request)


def deny(view: View, approval_id: str, *, reason: str = "") -> Operation[Approval]:
    """Refuse the call. The caller is told the reason."""
    return _decide(view, pb.DecideApprovalRequest(approval_id=approval_id, reason=reason))


def questions(view: View) -> Operation[list[Elicitation]]:
    """What your running calls wait to be told."""
    replies = yield from pages(view, pb.ListElicitationsRequest(), pb.ListElicitationsResponse)
    return [as_model(Elicitation, each) for reply in replies for each in reply.elicitations]


def answer(view: View, question_id: str, value: Mapping[str, Any] | bool | None) -> Operation[None]:
    """Give a form's values, True for yes, False to decline, or None to cancel."""
    request = pb.AnswerElicitationRequest(elicitation_id=question_id, action="accept")
    if isinstance(value, Mapping):
        try:
            request.content_json = to_json(value)
        except json_text.JsonError as error:
            raise InvalidRequestError(f"The answer cannot be sent: {error}.") from None
    elif value is None or value is False:
        request.action = "cancel" if value is None else "decline"
    elif value is not True:
        raise InvalidRequestError("An answer must be a mapping, True, False or None.")
    yield from send(view, request, pb.AnswerElicitationResponse)


def question_in(event: ToolEvent) -> Elicitation:
    asked = event.data
    schema_json = json_text.dumps(asked["schema"]) if asked["schema"] else ""
    return Elicitation(
        id=asked["id"], tool=asked["tool"], message=asked["message"], schema_json=schema_json
    )


def own_to_decide(view: View, result: ToolResult) -> Operation[Approval | None]:
    """The request behind a result, if the caller's role lets them approve it."""
    request = yield from get(view, result.approval_id or "")
    return request if request.can_approve else None


def relay(view: View, call: Call, request: Approval, verdict: object) -> Operation[None]:
    """Pass on what a handler decided, and ready the call to be sent again."""
    if verdict is not None and not isinstance(verdict, bool) and verdict != "session":
        # Taking any true value for a yes would approve on "no", or on a coroutine.
        raise InvalidRequestError('on_approval must return True, False or "session".')
    call.request.approval_id = request.id
    try:
        if verdict:
            for_session = verdict == "session" and bool(request.session_id)
            yield from approve(view, request.id, for_session=for_session)
        else:
            yield from deny(view, request.id)
    except InvalidRequestError:
        # If it expired or was decided meanwhile, the gateway's answer will say so.
        status = (yield from get(view, request.id)).status
        if status == "pending" or (status == "approved" and not verdict):
            raise


class Approvals(Group):
    """Deciding calls that wait for a person."""

    list = blocks(list_approvals)
    get = blocks(get)
    wait = blocks(wait)
    approve = blocks(approve)
    deny = blocks(deny)
    questions = blocks(questions)
    answer = blocks(answer)
    preview = blocks(preview)
    _changes = blocks(_changes)

    def watch(self) -> Iterator[Approval]:
        """Those that are pending, and then each one whose status changes, without end."""
        revision = 0
        while True:
            changed, revision = self._changes(revision)
            yield from changed


class AsyncApprovals(AsyncGroup):
    """Deciding calls that wait for a person."""

    list = awaits(list_approvals)
    get = awaits(get)
    wait = awaits(wait)
    approve = awaits(approve)
    deny = awaits(deny)
    questions = awaits(questions)
    answer = awaits(answer)
    preview = awaits(preview)
    _changes = awaits(_changes)

    async def watch(self) -> AsyncIterator[Approval]:
        """Those that are pending, and then each one whose status changes, without end."""
        revision = 0
        while True:
            changed, revision = await self._changes(revision)
            for approval in changed:
                yield approval
