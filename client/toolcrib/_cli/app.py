"""The list of commands, and how a run of one ends."""

import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from toolcrib._cli import (
    approvals,
    call,
    catalog,
    configurations,
    configure,
    connections,
    hosts,
    installed,
    mcp,
    output,
    plugins,
    prompts,
    resources,
    runs,
    sources,
    users,
    workers,
)
from toolcrib._cli.exits import exit_code
from toolcrib._cli.options import DataDir, TlsCa, TlsCert, TlsKey, Url
from toolcrib._process.tls import VARIABLES, Tls, with_defaults
from toolcrib._protocol.errors import ToolcribError

_COMMANDS: dict[str, Callable[..., None]] = {
    "toolkits": catalog.toolkits,
    "configure": configure.configure,
    "unconfigure": configurations.unconfigure,
    "tools": catalog.tools,
    "call": call.call,
    "mcp": mcp.mcp,
    "connect": connections.connect,
    "connections": connections.connections,
    "disconnect": connections.disconnect,
    "runs": runs.runs,
    "inspect": runs.inspect,
    "audit": runs.audit,
    "reload": plugins.reload_settings,
}
_GROUPS = {
    "configurations": configurations.app,
    "sources": sources.app,
    "resources": resources.app,
    "prompts": prompts.app,
    "plugins": plugins.app,
    "workers": workers.app,
    "hosts": hosts.app,
    "users": users.app,
    "approvals": approvals.app,
}


def _show_version(wanted: bool) -> None:
    if wanted:
        output.line(f"toolcrib {installed.version()}")
        raise typer.Exit


def _root(
    url: Url = None,
    data_dir: DataDir = None,
    tls_ca: TlsCa = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A tool gateway for AI agents.

    The key comes from TOOLCRIB_KEY, or from the local gateway's data directory.
    """
    # Through the environment, so that the options also reach other packages' commands.
    if data_dir is not None:
        os.environ["TOOLCRIB_DATA_DIR"] = str(data_dir)
        os.environ.pop("TOOLCRIB_URL", None)
    if url is not None:
        from toolcrib._client.endpoint import parse_address

        os.environ["TOOLCRIB_URL"] = parse_address(url)
    if tls_ca or tls_cert or tls_key:
        tls = with_defaults(Tls(ca=tls_ca, cert=tls_cert, key=tls_key))
        os.environ.update({each: str(getattr(tls, name) or "") for name, each in VARIABLES.items()})


def _add_placeholder(app: typer.Typer, name: str) -> None:
    """Add a command that says what to install, whatever options it is given."""

    @app.command(name, add_help_option=False, context_settings={"ignore_unknown_options": True})
    def placeholder(words: Annotated[list[str] | None, typer.Argument()] = None) -> None:
        """Needs the gateway package, which is not installed."""
        raise installed.gateway_missing(f"`toolcrib {name}`")


def _add_installed_commands(app: typer.Typer, wanted: str) -> None:
    from importlib.metadata import entry_points

    if not installed.has_gateway():
        for name in installed.GATEWAY_COMMANDS:
            _add_placeholder(app, name)
    entries = entry_points(group="toolcrib.commands")
    for entry in entries.select(name=wanted) or entries:
        if entry.name in _COMMANDS or entry.name in _GROUPS:
            continue
        try:
            if isinstance(loaded := entry.load(), typer.Typer):
                app.add_typer(loaded, name=entry.name)
            else:
                app.command(entry.name)(loaded)
        except Exception as error:
            if entry.name == wanted:
                raise ToolcribError(f"Cannot load {entry.value}: {error!r}") from error
            output.warning(f"Cannot load the command {entry.name} from {entry.value}: {error!r}")


def build(wanted: str = "") -> typer.Typer:
    """The commands. Other packages' are loaded only if the one that is `wanted` may be theirs."""
    # Typer's own tracebacks can show local variables, and so secrets.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    if wanted not in _COMMANDS and wanted not in _GROUPS:
        _add_installed_commands(app, wanted)
    for name, command in _COMMANDS.items():
        # The parser's own complaint about a stray word would repeat it, and it may be a URL.
        app.command(name, context_settings={"allow_extra_args": name == "mcp"})(command)
    for name, group in _GROUPS.items():
        app.add_typer(group, name=name)
    return app


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # The process was started with it closed.
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def run(arguments: list[str]) -> None:
    _prepare_streams()
    try:
        build(arguments[0] if arguments else "")(arguments, prog_name="toolcrib")
    except ToolcribError as error:
        output.error("\n  ".join(part.strip() for part in str(error).splitlines()))
        sys.exit(exit_code(error))
