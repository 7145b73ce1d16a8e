"""The commands that this package adds to `toolcrib`."""

import os
import shlex
import socket
from pathlib import Path
from typing import Annotated

import typer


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
    gateway: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The gateway's `worker_listen` address.")
    ],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file with `plugins` and `sandbox`.")
    ] = None,
    plugin: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A one-file plugin. Repeatable.")
    ] = None,
    name: Annotated[str, typer.Option(help="For the gateway's log. Default: the machine's.")] = "",
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Connect beyond loopback without TLS.")
    ] = False,
) -> None:
    """Run a worker host for a gateway. Its token comes from TOOLCRIB_HOST_TOKEN."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from toolcrib._channel import is_local
    from toolcrib._document import read_document
    from toolcrib._errors import StartupError
    from toolcrib._host_settings import HOST_TOKEN_VARIABLE, HostSettings, PluginsFile
    from toolcrib._local import default_data_dir
    from toolcrib_worker._host.startup import run_host

    if not (token := os.environ.get(HOST_TOKEN_VARIABLE, "").strip()):
        raise StartupError(f"Set {HOST_TOKEN_VARIABLE}. `toolcrib hosts add NAME` makes a token.")
    if not (allow_plaintext or is_local(gateway)):
        raise StartupError(
            f"{gateway} is beyond loopback, so users' settings would cross the network "
            f"unencrypted. Use https://{gateway} or, if the network is private, pass "
            "--allow-plaintext."
        )
    file = read_document(config.absolute()).read_as(PluginsFile) if config else PluginsFile()
    file.anchor(config.absolute().parent if config else Path.cwd(), plugin or [])
    private = [default_data_dir(), *filter(None, [config])]
    run_host(
        HostSettings(
            gateway=gateway,
            token=token,
            name=name or socket.gethostname(),
            private=[str(path.absolute()) for path in private],
            **dict(file),
        )
    )
