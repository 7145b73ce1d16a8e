"""`crib.runs`."""

from typing import Any

from google.protobuf.message import Message

from toolcrib._client.link import View
from toolcrib._client.rpc import (
    PAGE_SIZE,
    AsyncGroup,
    Group,
    Operation,
    as_model,
    awaits,
    blocks,
    pages,
    send,
)
from toolcrib._protocol.oversight import AuditEntry, Run
from toolcrib.v1 import audit_pb2 as pb


def _first(
    view: View, request: Any, response_type: type[Message], field: str, limit: int
) -> Operation[list[Message]]:
    """Up to `limit` of the items that the pages hold in `field`."""
    items: list[Message] = []
    while len(items) < limit:
        request.page_size = min(limit - len(items), PAGE_SIZE)
        reply: Any = yield from send(view, request, response_type)
        items += getattr(reply, field)
        if not reply.next_page_token:
            break
        request.page_token = reply.next_page_token
    return items


def list_runs(view: View, *, limit: int = 50, user: str | None = None) -> Operation[list[Run]]:
    """The latest runs: your own, or for an admin everyone's."""
    request = pb.ListRunsRequest(user=user or "")
    runs = yield from _first(view, request, pb.ListRunsResponse, "runs", limit)
    return [as_model(Run, run) for run in runs]


def _timeline(view: View, request: pb.ListAuditEntriesRequest) -> Operation[list[AuditEntry]]:
    replies = yield from pages(view, request, pb.ListAuditEntriesResponse)
    entries = [as_model(AuditEntry, entry) for reply in replies for entry in reply.entries]
    return sorted(entries, key=lambda entry: entry.at)


def inspect(view: View, run_id: str) -> Operation[list[AuditEntry]]:
    """All of a run's audit rows, in the order that they began."""
    return _timeline(view, pb.ListAuditEntriesRequest(run_id=run_id or "-"))


def find_call(view: View, call_id: str) -> Operation[list[AuditEntry]]:
    """A call's audit rows. If a write has none, it has not been dispatched."""
    return _timeline(view, pb.ListAuditEntriesRequest(call_id=call_id or "-"))


def entries(
    view: View,
    *,
    after: int = 0,
    run_id: str | None = None,
    since: float | None = None,
    until: float | None = None,
    user: str | None = None,
    tool: str | None = None,
    outcome: str | None = None,
    grep: str | None = None,
    limit: int = 1000,
) -> Operation[list[AuditEntry]]:
    """Up to `limit` rows whose ids follow `after`. Without a run, it needs `read_audit`."""
    request = pb.ListAuditEntriesRequest(
        run_id=run_id or "",
        since=since or 0,
        until=until or 0,
        user=user or "",
        tool=tool or "",
        outcome=outcome or "",
        grep=grep or "",
        page_token=str(after),
    )
    found = yield from _first(view, request, pb.ListAuditEntriesResponse, "entries", limit)
    return [as_model(AuditEntry, entry) for entry in found]


def delete_recording(view: View, run_id: str) -> Operation[bool]:
    """Delete what a recording session kept. Returns whether there was anything."""
    request = pb.DeleteRecordingRequest(run_id=run_id)
    return (yield from send(view, request, pb.DeleteRecordingResponse)).deleted


class Runs(Group):
    """Reading the audit log."""

    list = blocks(list_runs)
    inspect = blocks(inspect)
    find_call = blocks(find_call)
    entries = blocks(entries)
    delete_recording = blocks(delete_recording)


class AsyncRuns(AsyncGroup):
    """Reading the audit log."""

    list = awaits(list_runs)
    inspect = awaits(inspect)
    find_call = awaits(find_call)
    entries = awaits(entries)
    delete_recording = awaits(delete_recording)
