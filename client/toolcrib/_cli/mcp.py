"""`toolcrib mcp`. Any of its values may be a misplaced password, so no error repeats one."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from toolcrib._cli import installed, output
from toolcrib._cli.exits import UsageError
from toolcrib._cli.options import DataDir
from toolcrib._cli.values import read_text
from toolcrib._client.endpoint import key_from_environment
from toolcrib._process.tls import SCHEME, with_defaults
from toolcrib._protocol.names import NAME_RULE, is_name

if TYPE_CHECKING:
    from toolcrib._bridge.database import Database
    from toolcrib._bridge.gateway import Gateway

_URL_VARIABLE = "TOOLCRIB_POSTGRES_URL"


def mcp(
    context: typer.Context,
    postgres: Annotated[
        str | None,
        typer.Option(
            metavar="URL|@FILE", help=f"A database for this editor. Default: {_URL_VARIABLE}."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Starts its tools' names. Default: postgres."),
    ] = None,
    allow_writes: Annotated[
        bool,
        typer.Option(
            "--allow-writes", help="Offer tools that write. You approve each destructive call."
        ),
    ] = False,
    search: Annotated[
        bool, typer.Option("--search", help="Offer three tools that find and call the others.")
    ] = False,
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="A remote gateway's HTTP address. Default: TOOLCRIB_URL."
        ),
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Serve MCP to an editor on standard input and output.

    It starts a local gateway if none runs. `toolcrib stop` ends that.
    """
    if context.args:
        raise UsageError("Only options may follow `mcp`. Give a database as --postgres 'URL'.")
    if url is not None and data_dir is not None:
        raise UsageError("--url is for a remote gateway, and --data-dir for a local one. Keep one.")
    if url is None and data_dir is None:
        url = os.environ.get("TOOLCRIB_URL") or None
    database = _database(postgres, name, read_only=not allow_writes)
    if url is None:
        if not installed.has_gateway():
            raise installed.gateway_missing("`toolcrib mcp` without --url")
        gateway, proxied = _local(data_dir, database, allow_writes), False
    elif database or allow_writes:
        raise UsageError(
            "--postgres and --allow-writes are for a local gateway, but --url or TOOLCRIB_URL "
            "names another. Unset that, or configure the database and your role there."
        )
    else:
        gateway, proxied = _remote(url)

    installed.require_http_client()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    import asyncio

    from toolcrib._bridge.relay import Relay
    from toolcrib._bridge.wire import Wire
    from toolcrib._process.logs import start_logging
    from toolcrib._process.pem import ClientFiles

    start_logging()
    secure = url is not None and url.strip().lower().startswith(SCHEME)
    tls = ClientFiles(with_defaults(None)).context if secure else None
    asyncio.run(Relay(gateway, Wire(search=search, proxied=proxied, tls=tls), database).run())


def _database(given: str | None, name: str | None, *, read_only: bool) -> "Database | None":
    from toolcrib._bridge.database import Database

    if (url := os.environ.get(_URL_VARIABLE) if given is None else given) is None:
        if name is not None:
            raise UsageError("--name names the database of --postgres. Give that too.")
        return None
    if url == "@-":
        raise UsageError("Standard input carries MCP. Put the database's URL in a file.")
    if url.startswith("@"):
        url = read_text(url[1:], "the file given for --postgres")
    if not url.strip():
        raise UsageError(
            f"The URL in --postgres or {_URL_VARIABLE} is empty. "
            "Write postgresql://user:password@host:5432/database."
        )
    if name is not None and not is_name(name):
        raise UsageError(f"For --name, {NAME_RULE}.")
    return Database(url.strip(), name or "postgres", read_only=read_only)


def _local(data_dir: Path | None, database: "Database | None", allow_writes: bool) -> "Gateway":
    from toolcrib._bridge.local import LocalGateway
    from toolcrib._process.local import READER, WRITER, default_data_dir

    folder = (data_dir or default_data_dir()).expanduser().absolute()
    return LocalGateway(
        folder, WRITER if allow_writes else READER, key_from_environment(), database
    )


def _remote(url: str) -> "tuple[Gateway, bool]":
    """The gateway, and whether the environment's proxy applies to it."""
    from toolcrib._bridge.gateway import RemoteGateway
    from toolcrib._protocol.channel import is_local

    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc or parts.query or not parts.geturl().isprintable():
        raise UsageError(
            "MCP needs a gateway's HTTP address, with no password or query, as in `toolcrib mcp "
            "--url https://crib.example.com`. For the local gateway, unset TOOLCRIB_URL."
        )
    if (key := key_from_environment()) is None:
        raise UsageError("A remote gateway needs a key. Set TOOLCRIB_KEY to one.")
    near = is_local(f"{parts.hostname}:0")
    if parts.scheme == "http" and not near:
        output.warning(f"The key travels to {parts.hostname} unencrypted. Use https.")
    path = parts.path.rstrip("/").removesuffix("/mcp") + "/mcp"
    return RemoteGateway(parts._replace(path=path, fragment="").geturl(), key), not near
