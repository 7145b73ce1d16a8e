"""`toolcrib users`."""

from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect, group
from toolcrib._cli.values import moment, seconds_in

app = group("Manage users and their keys. For admins.")

_ROLES = "admin, agent, readonly, or a role from toolcrib.yaml."

Name = Annotated[str, typer.Argument(metavar="NAME", help="The user's name.")]
Expires = Annotated[
    str | None, typer.Option(metavar="DURATION", help="How long the key works, such as 30d.")
]


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new user's name.")],
    role: Annotated[str, typer.Option(help=_ROLES)],
    expires: Expires = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a user, and print their key."""
    with connect(url, data_dir) as crib:
        key = crib.admin.add_user(name, role, expires_in=seconds_in(expires, "--expires"))
    if as_json:
        output.json({"name": name, "role": role.lower(), "key": key})
    else:
        output.line(key)
        output.note(f"Added {name} as {role}. Keep the key: it cannot be shown again.")


@app.command("list")
def list_users(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the users."""
    with connect(url, data_dir) as crib:
        found = crib.admin.users()
    if as_json:
        output.json(found)
    else:
        rows = [[u.name, u.role or "(by origin)", u.origin, moment(u.created_at)] for u in found]
        output.table(["NAME", "ROLE", "ORIGIN", "ADDED"], rows)


@app.command()
def set_role(
    name: Name,
    role: Annotated[str, typer.Argument(metavar="ROLE", help=_ROLES)],
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Give a user another role."""
    with connect(url, data_dir) as crib:
        crib.admin.set_role(name, role)
    output.note(f"{name} is now {role}.")


@app.command()
def delete(name: Name, url: Url = None, data_dir: DataDir = None) -> None:
    """Delete a user, with their secrets, storage, recordings and workers."""
    with connect(url, data_dir) as crib:
        crib.admin.delete_user(name)
    output.note(f"Deleted {name}. Their audit rows stay.")


@app.command()
def add_key(
    name: Name,
    expires: Expires = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Make one more key for a user, and print it."""
    with connect(url, data_dir) as crib:
        key = crib.admin.add_key(name, expires_in=seconds_in(expires, "--expires"))
    if as_json:
        output.json({"name": name, "key": key})
    else:
        output.line(key)


@app.command()
def keys(name: Name, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List a user's keys."""
    with connect(url, data_dir) as crib:
        found = crib.admin.keys(name)
    if as_json:
        output.json(found)
    else:
        rows = [
            [k.id, moment(k.created_at), moment(k.expires_at) if k.expires_at else "never"]
            for k in found
        ]
        output.table(["ID", "MADE", "EXPIRES"], rows)


@app.command()
def revoke(
    name: Name,
    key_id: Annotated[str | None, typer.Argument(metavar="KEY_ID", help="Default: all.")] = None,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Revoke a user's keys, and end the requests that use them."""
    with connect(url, data_dir) as crib:
        output.note(f"Keys revoked: {crib.admin.revoke_keys(name, key_id)}.")
