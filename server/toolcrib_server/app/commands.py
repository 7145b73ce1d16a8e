"""`toolcrib serve`, `check`, `stop` and `store`. `--help` imports this, so it loads little."""

import contextlib
import os
import resource
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from toolcrib_server.datadir import DataDir
    from toolcrib_server.settings.model import Settings

ConfigFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The settings. Default: ./toolcrib.yaml, if it exists."),
]
DataFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the keys and the store are kept.")
]

store = typer.Typer(help="Look after a gateway's store.", no_args_is_help=True)


def serve(
    config: ConfigFile = None,
    data_dir: DataFolder = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For gRPC. Default: 127.0.0.1:7411.")
    ] = None,
    http: Annotated[
        str | None, typer.Option(metavar="HOST:PORT|off", help="For HTTP. Default: 127.0.0.1:7412.")
    ] = None,
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A one-file plugin. Repeatable.")
    ] = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Load a plugin again when its code changes.")
    ] = False,
    any_port: Annotated[
        bool, typer.Option("--any-port", help="If a port is taken, use a free one.")
    ] = False,
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Listen beyond loopback without TLS.")
    ] = False,
) -> None:
    """Run a gateway."""
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    from toolcrib._process.local import default_data_dir
    from toolcrib._process.logs import start_logging
    from toolcrib_server.settings.load import load_settings

    load = partial(load_settings, config, {"listen": listen, "http": http}, plugin or [])
    settings, document = load()
    if not allow_plaintext:
        settings.refuse_plaintext()

    import uvloop

    from toolcrib_server.app.gateway import Gateway
    from toolcrib_server.datadir import DataDir

    start_logging(settings.log_format)
    folder = DataDir(data_dir or default_data_dir())
    _raise_descriptor_limit()
    uvloop.run(Gateway(settings, document, load, folder, reload=reload, any_port=any_port).serve())


def check(config: ConfigFile = None) -> None:
    """Report every mistake in the settings, without starting anything."""
    from toolcrib_server.app.check import check_file

    print(check_file(config))


def stop(
    data_dir: DataFolder = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for its end.")
    ] = 60,
) -> None:
    """End the local gateway, once its running calls have finished."""
    from toolcrib import InvalidRequestError
    from toolcrib._process.local import default_data_dir
    from toolcrib_server.app.stopping import stop_gateway

    if data_dir is None and os.environ.get("TOOLCRIB_URL"):
        raise InvalidRequestError(
            "--url or TOOLCRIB_URL names a gateway, but `stop` ends only a local one. "
            "Leave that out, or give --data-dir."
        )
    print(stop_gateway((data_dir or default_data_dir()).expanduser(), timeout))


@store.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")],
    config: ConfigFile = None,
    data_dir: DataFolder = None,
) -> None:
    """Copy the store into a file. Gateways can go on serving."""
    from toolcrib_server.app import backups

    print(backups.back_up(*_located(config, data_dir), file.expanduser()))


@store.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `store backup`.")],
    config: ConfigFile = None,
    data_dir: DataFolder = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Set the current store aside, if there is one.")
    ] = False,
) -> None:
    """Fill a store, of either kind, from a backup. What was revoked since stays revoked."""
    from toolcrib_server.app import backups

    print(backups.restore(*_located(config, data_dir), file.expanduser(), replace=replace))


@store.command()
def move(config: ConfigFile = None, data_dir: DataFolder = None) -> None:
    """Copy the SQLite store into the empty PostgreSQL database that `store` names."""
    from toolcrib_server.app import backups

    print(backups.move(*_located(config, data_dir)))


@store.command()
def reseal(config: ConfigFile = None, data_dir: DataFolder = None) -> None:
    """Seal every stored secret with a new key.

    It replaces secret.key. If the key is in TOOLCRIB_SECRET_KEY, set that to NEW,OLD.
    Stop the gateway first, unless it runs on PostgreSQL with NEW,OLD.
    """
    import asyncio

    from toolcrib_server.app.key_rotation import rotate_key

    print(asyncio.run(rotate_key(*_located(config, data_dir))))


def _located(config: Path | None, data_dir: Path | None) -> "tuple[Settings, DataDir]":
    from toolcrib._process.local import default_data_dir
    from toolcrib_server.datadir import DataDir
    from toolcrib_server.settings.load import load_settings

    return load_settings(config, {})[0], DataDir(data_dir or default_data_dir())


def _raise_descriptor_limit() -> None:
    """The usual 1,024 suits programs that call `select`, and is fewer than a server's clients."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # macOS allows less than its hard limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
