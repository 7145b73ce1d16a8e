"""`toolcrib users`."""

from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect

app = typer.Typer(help="Manage users. For admins.", no_args_is_help=True)


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new user's name.")],
    role: Annotated[
        str, typer.Option(help="admin, agent, readonly, or a role from toolcrib.yaml.")
    ],
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a user, and print their key."""
    with connect(url, data_dir) as crib:
        key = crib.admin.add_user(name, role)
    if as_json:
        output.json({"name": name, "role": role, "key": key})
    else:
        output.line(key)
        output.note(f"Added {name} as {role}. Keep the key: it cannot be shown again.")
