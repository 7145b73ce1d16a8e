"""`toolcrib runs`, `toolcrib inspect` and `toolcrib audit`."""

from dataclasses import fields
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

import typer

from toolcrib._cli import output
from toolcrib._cli.exits import UsageError
from toolcrib._cli.options import AsJson, DataDir, Url, connect
from toolcrib._cli.times import moment_in
from toolcrib._cli.values import moment
from toolcrib._formats.suggest import quote
from toolcrib._protocol.errors import NotFoundError
from toolcrib._protocol.oversight import AuditEntry

_DETAIL_CHARS = 100
_COLUMNS = [field.name for field in fields(AuditEntry)]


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
        ["RUN", "USER", "STARTED", "LAST CALL", "CALLS", "FAILED", "LAST TOOL"],
        lambda r: [
            r.id,
            r.user,
            moment(r.started_at),
            moment(r.last_at),
            r.calls,
            r.failures,
            r.tool,
        ],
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
        f"rule {entry.rule}": entry.rule,
    }
    outcome = ", ".join([entry.outcome, *(remark for remark, holds in remarks.items() if holds)])
    details = (
        text if len(text) <= _DETAIL_CHARS else text[:_DETAIL_CHARS] + "..."
        for text in (entry.arguments, entry.detail, entry.result)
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


class Format(StrEnum):
    JSON = "json"
    CSV = "csv"


def _keeping(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def audit(
    since: Annotated[str | None, _keeping("WHEN", "Such as 2026-01-31, yesterday or 24h.")] = None,
    until: Annotated[str | None, _keeping("WHEN", "A day alone is included.")] = None,
    user: Annotated[str | None, _keeping("NAME", "Keep one user's.")] = None,
    tool: Annotated[str | None, _keeping("PATH", "Or a name alone. * is anything.")] = None,
    outcome: Annotated[str | None, _keeping("WORD", "Such as ok, failed or DENIED.")] = None,
    grep: Annotated[str | None, _keeping("TEXT", "In the arguments, error or result.")] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Keep one run's.")] = None,
    after: Annotated[int, typer.Option(min=0, metavar="ID", help="Go on after this row.")] = 0,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="JSON Lines, or CSV.")
    ] = Format.JSON,
    as_json: Annotated[bool, typer.Option("--json", help="As --format json.")] = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Print the audit log. Without --run, it is for admins and roles with read_audit."""
    start, end = moment_in(since, "--since"), moment_in(until, "--until", is_end=True)
    if start and end and end <= start:
        raise UsageError("--until is before --since. Swap them.")
    as_csv = form is Format.CSV and not as_json
    with connect(url, data_dir) as crib:
        read = partial(crib.runs.entries, run_id=run, since=start, until=end, user=user)
        read = partial(read, tool=tool, outcome=outcome, grep=grep)
        entries = read(after=after)
        if as_csv:
            output.csv([_COLUMNS])
        while entries:
            if as_csv:
                output.csv(map(_cells, entries))
            else:
                for entry in entries:
                    output.json(entry)
            entries = read(after=entries[-1].id)


def _cells(entry: AuditEntry) -> list[Any]:
    at = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="milliseconds")
    return [*(vars(entry) | {"at": at.replace("+00:00", "Z")}).values()]
