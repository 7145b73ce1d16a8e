"""Operations on approvals, questions, runs and the audit log."""

from dataclasses import asdict, fields

from toolcrib.v1 import approvals_pb2 as pb
from toolcrib.v1 import audit_pb2
from toolcrib_server.api.paging import first_page, page, page_size, page_start
from toolcrib_server.approvals.inbox import Inbox
from toolcrib_server.approvals.questions import Questions
from toolcrib_server.audit.filters import Filter
from toolcrib_server.audit.history import History
from toolcrib_server.identity.caller import Caller
from toolcrib_server.pipeline.previews import Previews
from toolcrib_server.replay.recordings import Recordings, RunKey


class OversightApi:
    def __init__(
        self,
        inbox: Inbox,
        questions: Questions,
        history: History,
        recordings: Recordings,
        previews: Previews,
    ) -> None:
        self._inbox = inbox
        self._previews = previews
        self._questions = questions
        self._history = history
        self._recordings = recordings

    async def list_approvals(
        self, caller: Caller, request: pb.ListApprovalsRequest
    ) -> pb.ListApprovalsResponse:
        start = page_start(request.page_token)
        which = request.only or ("all" if request.include_decided else "pending")
        stretch = slice(start, start + page_size(request))
        found, total = await self._inbox.list(
            caller, which, request.query, stretch, oldest_first=request.oldest_first
        )
        approvals = first_page(found, request, lambda each: pb.Approval(**asdict(each)))
        token = str(start + len(approvals)) if start + len(approvals) < total else ""
        return pb.ListApprovalsResponse(approvals=approvals, next_page_token=token, total=total)

    async def get_approval(
        self, caller: Caller, request: pb.GetApprovalRequest
    ) -> pb.GetApprovalResponse:
        approval = await self._inbox.get(caller, request.approval_id, request.wait_ms / 1000)
        return pb.GetApprovalResponse(approval=pb.Approval(**asdict(approval)))

    async def preview_approval(
        self, caller: Caller, request: pb.PreviewApprovalRequest
    ) -> pb.PreviewApprovalResponse:
        approval = await self._previews.request(caller, request.approval_id)
        return pb.PreviewApprovalResponse(approval=pb.Approval(**asdict(approval)))

    async def watch_approvals(
        self, caller: Caller, request: pb.WatchApprovalsRequest
    ) -> pb.WatchApprovalsResponse:
        after = min(request.after, 2**63 - 1)
        found, revision = await self._inbox.changes(caller, after, request.wait_ms / 1000)
        changed = [pb.Approval(**asdict(approval)) for approval in found]
        return pb.WatchApprovalsResponse(approvals=changed, revision=revision)

    async def decide_approval(
        self, caller: Caller, request: pb.DecideApprovalRequest
    ) -> pb.DecideApprovalResponse:
        approval = await self._inbox.decide(
            caller,
            request.approval_id,
            approve=request.approve,
            reason=request.reason,
            for_session=request.for_session,
            if_pending=request.if_pending,
        )
        return pb.DecideApprovalResponse(approval=pb.Approval(**asdict(approval)))

    async def list_elicitations(
        self, caller: Caller, request: pb.ListElicitationsRequest
    ) -> pb.ListElicitationsResponse:
        found = await self._questions.pending(caller)
        questions, token = page(found, request, lambda each: pb.Elicitation(**asdict(each)))
        return pb.ListElicitationsResponse(elicitations=questions, next_page_token=token)

    async def answer_elicitation(
        self, caller: Caller, request: pb.AnswerElicitationRequest
    ) -> pb.AnswerElicitationResponse:
        await self._questions.answer(
            caller, request.elicitation_id, request.action, request.content_json
        )
        return pb.AnswerElicitationResponse()

    async def list_runs(
        self, caller: Caller, request: audit_pb2.ListRunsRequest
    ) -> audit_pb2.ListRunsResponse:
        found, token, total = await self._history.runs(
            caller,
            request.user,
            page_size(request),
            request.page_token,
            text=request.query,
            count=request.count,
        )
        runs = [audit_pb2.Run(**asdict(run)) for run in found]
        return audit_pb2.ListRunsResponse(runs=runs, next_page_token=token, total=total)

    async def list_audit_entries(
        self, caller: Caller, request: audit_pb2.ListAuditEntriesRequest
    ) -> audit_pb2.ListAuditEntriesResponse:
        wanted = Filter(**{field.name: getattr(request, field.name) for field in fields(Filter)})
        found = await self._history.entries(
            caller,
            wanted,
            page_size(request) + 1,
            past=page_start(request.page_token),
            newest_first=request.newest_first,
        )
        entries = first_page(found, request, lambda entry: audit_pb2.AuditEntry(**vars(entry)))
        token = str(entries[-1].id) if len(entries) < len(found) else ""
        total = await self._history.count(caller, wanted) if request.count else 0
        return audit_pb2.ListAuditEntriesResponse(
            entries=entries, next_page_token=token, total=total
        )

    async def delete_recording(
        self, caller: Caller, request: audit_pb2.DeleteRecordingRequest
    ) -> audit_pb2.DeleteRecordingResponse:
        deleted = await self._recordings.delete(RunKey(caller.id, request.run_id))
        return audit_pb2.DeleteRecordingResponse(deleted=deleted)
