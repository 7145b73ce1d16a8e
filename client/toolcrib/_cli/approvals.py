"""`toolcrib approvals`."""

from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect, group
from toolcrib._cli.values import moment
from toolcrib._protocol.oversight import Approval

app = group("Decide calls that wait for approval.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The approval's id.")]
Reason = Annotated[str, typer.Option(help="For the caller and the audit log.")]

_LISTED_CHARS = 100


def _short(arguments_json: str) -> str:
    if 0 < len(arguments_json) <= _LISTED_CHARS:
        return arguments_json
    return f"{arguments_json[:_LISTED_CHARS]} [cut; see `approvals show`]".strip()


@app.command("list")
def list_approvals(
    decided: Annotated[bool, typer.Option("--all", help="Also those already decided.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List your own requests, and those that you may decide."""
    with connect(url, data_dir) as crib:
        found = crib.approvals.list(decided=decided)
    output.listing(
        found,
        as_json,
        ["ID", "STATUS", "ASKED", "USER", "TOOL", "ARGUMENTS"],
        lambda a: [a.id, a.status, moment(a.created_at), a.user, a.tool, _short(a.arguments_json)],
        empty="Nothing waits for approval.",
    )


def _report(approval: Approval, as_json: bool) -> None:
    if as_json:
        output.json(approval)
        return
    output.line(f"{approval.id}: {approval.user}'s call to {approval.tool} is {approval.status}.")
    output.line(output.indented(approval.arguments))
    if approval.preview_json:
        output.line("It would do this:")
        output.line(output.indented(approval.preview))
    elif approval.preview_error:
        output.warning(f"Its preview failed: {approval.preview_error}")


@app.command()
def show(
    approval_id: Id,
    preview: Annotated[bool, typer.Option("--preview", help="Run its preview now.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Show one request, with all its arguments."""
    with connect(url, data_dir) as crib:
        _report((crib.approvals.preview if preview else crib.approvals.get)(approval_id), as_json)


@app.command()
def approve(
    approval_id: Id,
    reason: Reason = "",
    session: Annotated[
        bool, typer.Option("--session", help="Allow the tool for the rest of the call's session.")
    ] = False,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Let a call go through, once."""
    with connect(url, data_dir) as crib:
        _report(crib.approvals.approve(approval_id, reason=reason, for_session=session), as_json)


@app.command()
def deny(
    approval_id: Id,
    reason: Reason = "",
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Refuse a call."""
    with connect(url, data_dir) as crib:
        _report(crib.approvals.deny(approval_id, reason=reason), as_json)
