"""`toolcrib workers`."""

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect
from toolcrib._limits import describe_size
from toolcrib._models import WorkerInfo

app = typer.Typer()


@app.callback(invoke_without_command=True)
def workers(
    context: typer.Context, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None
) -> None:
    """List the live workers: everyone's for an admin, otherwise your own."""
    if context.invoked_subcommand:
        return
    with connect(url, data_dir) as crib:
        found = crib.admin.workers()
    if as_json:
        output.json(found)
    elif not found:
        output.note("No workers are running. One starts when a tool is called.")
    else:
        rows = [_row(worker) for worker in found]
        output.table(list(rows[0]), [list(row.values()) for row in rows])


def _row(worker: WorkerInfo) -> dict[str, object]:
    return {
        "ID": worker.id,
        "OWNER": worker.owner or "(operator)",
        "TOOLKIT": worker.toolkit,
        "PID": worker.pid or "-",
        "STATE": worker.state,
        "MEMORY": describe_size(worker.memory_bytes) if worker.memory_bytes else "-",
        "CALLS": worker.calls,
        "RESTARTS": worker.restarts,
        "SANDBOX": worker.sandbox,
    }
