"""`toolcrib workers`."""

from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect, group
from toolcrib._protocol.limits import describe_size
from toolcrib._protocol.models import WorkerInfo

app = group("List and restart workers, and read their logs.")

_COLUMNS = [
    *("ID", "OWNER", "TOOLKIT", "CONFIGURATION", "PID"),
    *("STATE", "MEMORY", "CALLS", "RESTARTS", "SANDBOX", "NETWORK"),
]

WorkerId = Annotated[str, typer.Argument(metavar="ID", help="As `toolcrib workers` shows it.")]


@app.command("list")
def list_workers(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the live workers. An admin sees everyone's."""
    with connect(url, data_dir) as crib:
        found = crib.admin.workers()
    output.listing(
        found,
        as_json,
        _COLUMNS,
        _row,
        empty="No workers are running. One starts when a tool is called.",
    )
    if bare := sum(worker.sandbox.startswith("none") for worker in found):
        output.warning(
            f"{bare} of {len(found)} workers have no sandbox: their plugins can read whatever "
            "their host's account can, other users' secrets included. "
            "`toolcrib hosts` tells an admin why."
        )


@app.command()
def restart(
    worker_id: WorkerId,
    force: Annotated[
        bool, typer.Option("--force", help="Kill it now, and fail its running calls.")
    ] = False,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Replace a worker with a new one. Its running calls finish. For admins."""
    with connect(url, data_dir) as crib:
        new = crib.admin.restart_worker(worker_id, force=force)
    if as_json:
        output.json(new)
    elif new:
        output.line(f"{new.id} (pid {new.pid}) takes the calls of {worker_id}.")
    elif force:
        output.line(f"{worker_id} was killed. It took no new calls, so none replaces it.")
    else:
        output.line(f"{worker_id} is already draining. --force ends it now.")


@app.command()
def log(
    worker_id: WorkerId, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None
) -> None:
    """Show the last lines that a worker printed. For admins."""
    with connect(url, data_dir) as crib:
        lines = crib.admin.worker_log(worker_id)
    if as_json:
        output.json(lines)
    elif lines:
        output.line("\n".join(lines))
    else:
        output.note(f"{worker_id} has printed nothing.")


def _row(worker: WorkerInfo) -> list[object]:
    return [
        worker.id,
        worker.owner or "(operator)",
        worker.toolkit,
        worker.configuration,
        worker.pid or "-",
        worker.state,
        describe_size(worker.memory_bytes) if worker.memory_bytes else "-",
        worker.calls,
        worker.restarts,
        worker.sandbox or "-",
        " ".join(worker.network) or "none",
    ]
