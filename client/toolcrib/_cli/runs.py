"""`toolcrib runs`, `toolcrib inspect` and `toolcrib audit`."""

import time
from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect
from toolcrib._cli.values import moment, seconds_in
from toolcrib._formats.suggest import quote
from toolcrib._protocol.errors import NotFoundError
from toolcrib._protocol.oversight import AuditEntry

_DETAIL_CHARS = 100


def runs(
    limit: Annotated[int, typer.Option(min=1, help="How many.")] = 20,
    user: Annotated[str | None, typer.Option(help="Keep one user's.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List the latest runs. An admin sees everyone's."""
    with connect(url, data_dir) as crib:
        found = crib.runs.list(limit=limit, user=user)
    output.listing(
        found,
        as_json,
        ["RUN", "USER", "STARTED", "LAST CALL", "CALLS", "FAILED"],
        lambda r: [r.id, r.user, moment(r.started_at), moment(r.last_at), r.calls, r.failures],
        empty="No runs yet. Each call belongs to one.",
    )


def inspect(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or a call's.")],
    limit: Annotated[int, typer.Option(min=1, help="How many rows.")] = 1000,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Show what happened in a run, in order."""
    with connect(url, data_dir) as crib:
        found = crib.runs.entries(run_id=run or "-", limit=limit) or crib.runs.find_call(run)
    if not found:
        raise NotFoundError(f"You have no run or call {quote(run)}. `toolcrib runs` lists them.")
    found.sort(key=lambda entry: entry.at)
    if as_json:
        output.json(found)
    else:
        output.line(f"{run} began {moment(found[0].at)}")
        output.table(
            ["AT", "TOOK", "USER", "WHAT", "OUTCOME", "DETAIL"],
            [_timeline_row(entry, found[0].at) for entry in found],
        )
    if len(found) == limit:
        output.note(f"These are its first rows. `toolcrib audit --run {run}` prints them all.")


def _timeline_row(entry: AuditEntry, began: float) -> list[str]:
    remarks = {
        "outcome unknown": entry.outcome_unknown,
        "replayed": entry.replayed,
        f"approved by {entry.approver}": entry.approver,
    }
    outcome = ", ".join([entry.outcome, *(remark for remark, holds in remarks.items() if holds)])
    details = (
        text if len(text) <= _DETAIL_CHARS else text[:_DETAIL_CHARS] + "..."
        for text in (entry.arguments, entry.detail)
        if text
    )
    return [
        f"+{entry.at - began:.3f}s",
        f"{entry.duration_ms:.1f} ms" if entry.duration_ms else "",
        entry.user,
        entry.subject if entry.kind == "call" else f"{entry.kind} {entry.subject}",
        outcome,
        " ".join(details),
    ]


def audit(
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 24h or 7d.")
    ] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Keep one run's.")] = None,
    after: Annotated[int, typer.Option(min=0, metavar="ID", help="Go on after this row.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="The output is the same.")] = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Print the audit log as JSON Lines. Without --run, it is for admins."""
    seconds = seconds_in(since, "--since")
    start = time.time() - seconds if seconds else None
    with connect(url, data_dir) as crib:
        while entries := crib.runs.entries(after=after, run_id=run, since=start):
            for entry in entries:
                output.json(entry)
            after = entries[-1].id
