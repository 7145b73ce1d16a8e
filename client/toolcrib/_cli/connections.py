"""`toolcrib connect`, `connections` and `disconnect`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from toolcrib._cli import options, output
from toolcrib._cli.exits import UsageError
from toolcrib._cli.options import AsJson, DataDir, Url
from toolcrib._process.local import READER, WRITER, default_data_dir
from toolcrib._protocol.errors import InvalidRequestError, ToolcribError

Provider = Annotated[
    str, typer.Argument(metavar="PROVIDER", help="One that `toolcrib connections` lists.")
]

_MOST_READ = 64 * 1024


class EditorUser(StrEnum):
    READS = READER
    WRITES = WRITER


def connect(
    provider: Provider,
    wait: Annotated[
        bool, typer.Option("--wait/--no-wait", help="Wait until the link has been used.")
    ] = True,
    user: Annotated[
        EditorUser | None, typer.Option(help="Connect for editors that run `toolcrib mcp`.")
    ] = None,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Connect your account at a provider, for tools to use.

    It prints a link to open. An API key is asked for, or read from standard input.
    """
    with options.connect(url, data_dir, key=_key_of(user, url, data_dir)) as crib:
        kinds = {each.provider: each.kind for each in crib.connections.list()}
        if kinds.get(provider) == "api_key":
            crib.connections.set_api_key(provider, _read_key(provider))
        else:
            link = crib.connections.start(provider)
            output.note("Open this link in a browser. It is for you alone:")
            output.line(link.url)
            if not wait:
                return
            try:
                crib.connections.wait(link.id)
            except InvalidRequestError as error:
                raise ToolcribError(str(error)) from None  # The command line was not at fault.
            # A source that lists its tools only for a token has waited for this.
            sources = [c.name for c in crib.toolkits.configurations() if c.toolkit == "mcp"]
            if provider in sources and (fault := crib.tools.call(f"{provider}.load_tools").error):
                output.warning(f"Its tools could not be read: {fault}")
    output.note(f"Connected to {provider}.")


def _key_of(user: EditorUser | None, url: str | None, data_dir: Path | None) -> str | None:
    if user is None:
        return None
    import asyncio

    from toolcrib._bridge.launcher import serving
    from toolcrib._bridge.users import own_key

    folder = (data_dir or default_data_dir()).expanduser().absolute()
    if url or not (gateway := serving(folder)):
        raise UsageError(f"--user needs a gateway that runs here, with its data in {folder}.")
    return asyncio.run(own_key(folder, gateway.address, user.value))


def _read_key(provider: str) -> str:
    if sys.stdin.isatty():
        return str(typer.prompt(f"API key for {provider}", hide_input=True, err=True))
    return sys.stdin.buffer.read(_MOST_READ).decode("utf-8-sig", errors="replace")


def connections(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the providers, and whether you are connected to each."""
    with options.connect(url, data_dir) as crib:
        found = crib.connections.list()
    output.listing(
        found,
        as_json,
        ["PROVIDER", "KIND", "STATUS", "SCOPES"],
        lambda each: [each.provider, each.kind, each.status, " ".join(each.scopes)],
        empty="The gateway has no providers. They go under `providers` in toolcrib.yaml.",
    )


def disconnect(provider: Provider, url: Url = None, data_dir: DataDir = None) -> None:
    """Delete your tokens for a provider, and revoke them."""
    with options.connect(url, data_dir) as crib:
        result = crib.connections.disconnect(provider)
    if result.warning:
        output.warning(output.one_line(result.warning))
    was = "Disconnected from" if result.removed else "You were not connected to"
    output.note(f"{was} {provider}.")
