"""The commands that this package adds to `toolcrib`."""

import os
import shlex
import socket
from pathlib import Path
from typing import Annotated

import typer

from toolcrib._cli.options import TlsCa, TlsCert, TlsKey
from toolcrib._process.tls import SCHEME, Tls, with_defaults


def new(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to write it. The plugin takes its name.")
    ],
) -> None:
    """Write an installable plugin, with one tool and its tests."""
    from toolcrib._cli import output
    from toolcrib_worker._scaffold import write_project

    name = write_project(folder)
    output.line(f'Wrote the plugin "{name}". Next:')
    for step in (
        f"cd {shlex.quote(str(folder))}",
        "pip install -e . pytest",
        "pytest",
        "toolcrib serve --reload",
        f"toolcrib call {name}.echo message=hello   # in another terminal",
    ):
        output.line(f"  {step}")


def worker(
    gateways: Annotated[
        list[str],
        typer.Option(
            "--gateway",
            metavar="[https://]HOST:PORT",
            help="A `worker_listen` address. Every address of HOST is attached to. Repeatable.",
        ),
    ],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file with `plugins` and `sandbox`.")
    ] = None,
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A one-file plugin. Repeatable.")
    ] = None,
    name: Annotated[str, typer.Option(help="For the gateway's log. Default: the machine's.")] = "",
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    drain_seconds: Annotated[
        float, typer.Option(min=0, help="How long running calls get after SIGTERM.")
    ] = 30,
    ready_file: Annotated[
        str, typer.Option(metavar="FILE", help="For health checks: exists while it is attached.")
    ] = "",
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Connect beyond loopback without TLS.")
    ] = False,
) -> None:
    """Run a worker host for a gateway. Its token comes from TOOLCRIB_HOST_TOKEN."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from toolcrib._client.endpoint import parse_address
    from toolcrib._process.local import HOMES_FOLDER, default_data_dir
    from toolcrib._protocol.errors import StartupError
    from toolcrib_worker._host.startup import run_host
    from toolcrib_worker._host.tunnels import tls_for
    from toolcrib_worker._settings.document import read_document
    from toolcrib_worker._settings.host import HOST_TOKEN_VARIABLE, HostSettings, PluginsFile

    if not (token := os.environ.get(HOST_TOKEN_VARIABLE, "").strip()):
        raise StartupError(f"Set {HOST_TOKEN_VARIABLE}. `toolcrib hosts add NAME` makes a token.")
    gateways = [parse_address(gateway, "The address in --gateway") for gateway in gateways]
    given = Tls(ca=tls_ca, cert=tls_cert, key=tls_key)
    tls = tls_for(gateways, given, allow_plaintext=allow_plaintext)
    files = with_defaults(given)
    file = read_document(config.absolute()).read_as(PluginsFile) if config else PluginsFile()
    file.anchor(config.absolute().parent if config else Path.cwd(), plugin or [])
    private = [default_data_dir(), *map(Path, filter(None, [config, files.key or files.cert]))]
    run_host(
        HostSettings(
            gateways=[gateway.removeprefix(SCHEME) for gateway in gateways],
            drain_seconds=drain_seconds,
            tls=tls,
            ready_file=ready_file,
            token=token,
            name=name or socket.gethostname(),
            homes=str(default_data_dir().absolute() / HOMES_FOLDER),
            private=[str(path.expanduser().absolute()) for path in private],
            **dict(file),
        )
    )
