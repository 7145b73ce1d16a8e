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

_URL_VARIABLES = {"postgres": "TOOLCRIB_POSTGRES_URL", "mysql": "TOOLCRIB_MYSQL_URL"}


def mcp(
    context: typer.Context,
    postgres: Annotated[
        str | None,
        typer.Option(
            metavar="URL|@FILE", help="A database for this editor. Default: TOOLCRIB_POSTGRES_URL."
        ),
    ] = None,
    mysql: Annotated[
        str | None,
        typer.Option(metavar="URL|@FILE", help="Or one in MySQL. Default: TOOLCRIB_MYSQL_URL."),
    ] = None,
    sqlite: Annotated[str | None, typer.Option(metavar="FILE", help="Or a SQLite file.")] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Starts its tools' names. Default: its kind."),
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
    options = {"postgres": postgres, "mysql": mysql, "sqlite": sqlite}
    database = _database(options, name, read_only=not allow_writes)
    if url is None:
        if not installed.has_gateway():
            raise installed.gateway_missing("`toolcrib mcp` without --url")
        gateway, proxied = _local(data_dir, database, allow_writes), False
    elif database or allow_writes:
        raise UsageError(
            "A database and --allow-writes are for a local gateway, but --url or TOOLCRIB_URL "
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


def _database(
    options: dict[str, str | None], name: str | None, *, read_only: bool
) -> "Database | None":
    from toolcrib._bridge.database import Database

    given = {toolkit: text for toolkit, text in options.items() if text is not None} or {
        toolkit: os.environ[variable]
        for toolkit, variable in _URL_VARIABLES.items()
        if variable in os.environ
    }
    if not given:
        if name is not None:
            raise UsageError("--name names a database. Give --postgres, --mysql or --sqlite too.")
        return None
    if len(given) > 1:
        raise UsageError("Give one database. For another, add a second server to the editor.")
    if name is not None and not is_name(name):
        raise UsageError(f"For --name, {NAME_RULE}.")
    [(toolkit, text)] = given.items()
    place = str(Path(text).expanduser().absolute()) if toolkit == "sqlite" else _url(toolkit, text)
    return Database(toolkit, place, name or toolkit, read_only=read_only)


def _url(toolkit: str, text: str) -> str:
    if text == "@-":
        raise UsageError("Standard input carries MCP. Put the database's URL in a file.")
    if text.startswith("@"):
        text = read_text(text[1:], f"the file given for --{toolkit}")
    if not text.strip():
        raise UsageError(
            f"The URL in --{toolkit} or {_URL_VARIABLES[toolkit]} is empty. "
            f"Write {toolkit}://user:password@host/database."
        )
    return text.strip()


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
