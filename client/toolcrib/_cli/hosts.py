"""`toolcrib hosts`."""

from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect, group

app = group("Manage worker hosts and their tokens. For admins.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The token's name.")]


@app.command("list")
def list_hosts(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the attached worker hosts, and the tokens for remote ones. For admins."""
    with connect(url, data_dir) as crib:
        attached, tokens = crib.admin.hosts(), crib.admin.host_tokens()
    if as_json:
        output.json({"hosts": output.plain(attached), "tokens": output.plain(tokens)})
        return
    if attached:
        output.table(
            ["HOST", "TOKEN", "WORKERS", "TOOLKITS", "SANDBOX"],
            [[h.name, h.token_name, h.workers, ", ".join(h.toolkits), h.sandbox] for h in attached],
        )
    else:
        output.note("No host is attached. Start one with `toolcrib worker`.")
    if attached and tokens:
        output.line("")
    if tokens:
        output.table(
            ["TOKEN", "PLUGINS", "TOOLKITS"],
            [[t.name, ", ".join(t.plugins), ", ".join(t.toolkits)] for t in tokens],
        )
    for host in attached:
        for problem in host.problems:
            output.warning(output.one_line(f"{host.name}: {problem}"))


@app.command()
def add(
    name: Name,
    plugin: Annotated[
        list[str], typer.Option(metavar="NAME", help="A plugin that it may register. Repeatable.")
    ],
    toolkit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A toolkit name or alias to allow. Repeatable. Default: the plugins' names.",
        ),
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Make a token for a remote host, and print it."""
    with connect(url, data_dir) as crib:
        token = crib.admin.add_host_token(name, plugin, toolkits=toolkit)
    if as_json:
        output.json({"name": name, "token": token})
    else:
        output.line(token)
        output.note("Give it to the host as TOOLCRIB_HOST_TOKEN. It cannot be shown again.")


@app.command()
def revoke(name: Name, url: Url = None, data_dir: DataDir = None) -> None:
    """Delete a token, and cut off its hosts and their workers."""
    with connect(url, data_dir) as crib:
        crib.admin.revoke_host_token(name)
    output.note(f"Revoked {name}.")
