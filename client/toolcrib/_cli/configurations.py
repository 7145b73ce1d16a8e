"""`toolcrib configurations` and `toolcrib unconfigure`."""

from typing import Annotated

import typer

from toolcrib._cli import output, values
from toolcrib._cli.configure import report
from toolcrib._cli.options import AsJson, DataDir, Url, connect, group
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.errors import NotFoundError
from toolcrib._protocol.models import ConfigurationInfo

app = group("List, edit and switch off your configurations.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The configuration's name.")]


@app.command("list")
def list_configurations(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List your configurations, without their secrets."""
    with connect(url, data_dir) as crib:
        found = crib.toolkits.configurations()
    output.listing(
        found,
        as_json,
        ["NAME", "TOOLKIT", "SCOPE", "STATE", "SETTINGS"],
        lambda c: [c.name, c.toolkit, c.scope, state_of(c), _settings(c)],
        empty="Nothing is configured. Start with `toolcrib configure TOOLKIT`.",
    )
    for each in found:
        if each.enabled and each.problem and not as_json:
            output.warning(f"{each.name}: {each.problem}")


def state_of(configuration: ConfigurationInfo) -> str:
    return "off" if not configuration.enabled else "failing" if configuration.problem else "on"


def _settings(configuration: ConfigurationInfo) -> str:
    # An object that held only secrets is left empty, and `auth={}` would read as "not signed in".
    shown = [f"{name}={output.cell(v)}" for name, v in configuration.config.items() if v != {}]
    return " ".join([*shown, *(f"{name}=***" for name in configuration.secrets)])


@app.command()
def edit(
    name: Name,
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE", help="The settings to change.")
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A setting to remove. Repeatable.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Change some settings and keep the rest, secrets too."""
    pairs = values.split_pairs(settings or ())
    with connect(url, data_dir) as crib:
        toolkits = {each.name: each.toolkit for each in crib.toolkits.configurations()}
        known = crib.toolkits.get(toolkits.get(name, name))
        changes = values.read_pairs(pairs, Shape(known.schema if known else {}), trim_files=True)
        report(crib.toolkits.edit(name, dict.fromkeys(unset or ()) | changes), as_json)


@app.command()
def enable(name: Name, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """Switch a configuration on again."""
    with connect(url, data_dir) as crib:
        report(crib.toolkits.enable(name), as_json)


@app.command()
def disable(name: Name, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """Switch a configuration off, and keep its settings."""
    with connect(url, data_dir) as crib:
        report(crib.toolkits.disable(name), as_json)


def unconfigure(name: Name, url: Url = None, data_dir: DataDir = None) -> None:
    """Remove a configuration, its secrets and its worker."""
    with connect(url, data_dir) as crib:
        if not crib.toolkits.unconfigure(name):
            others = [each.name for each in crib.toolkits.configurations() if each.name != name]
            hint = did_you_mean(name, others)
            raise NotFoundError(f"You have no saved configuration {quote(name)}.{hint}")
    output.note(f"Removed {name}.")
