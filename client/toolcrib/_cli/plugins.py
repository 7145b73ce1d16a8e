"""`toolcrib plugins` and `toolcrib reload`."""

from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.exits import Exit
from toolcrib._cli.options import AsJson, DataDir, Url, connect, group
from toolcrib._protocol.models import PluginInfo

app = group("List and reload plugins. For admins.")


@app.command("list")
def list_plugins(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """Show which plugins loaded, and why others did not. For admins."""
    with connect(url, data_dir) as crib:
        _show(crib.admin.plugins(), as_json)


@app.command()
def reload(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: all.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Load plugins' code again, without dropping calls. With no name, also find new ones."""
    with connect(url, data_dir) as crib:
        found = crib.admin.reload_plugins(name)
    _show(found, as_json)
    if any(plugin.error and (name or plugin.toolkits) for plugin in found):
        raise typer.Exit(Exit.FAILED)


def _state(plugin: PluginInfo) -> str:
    return "loaded" if not plugin.error else "outdated" if plugin.toolkits else "off"


def _show(found: list[PluginInfo], as_json: bool) -> None:
    if as_json:
        output.json(found)
        return
    output.table(
        ["NAME", "VERSION", "STATE", "TOOLKITS", "HOST", "ORIGIN"],
        [[p.name, p.version, _state(p), " ".join(p.toolkits), p.host, p.origin] for p in found],
    )
    for plugin in found:
        if plugin.error:
            output.line(f"\n{plugin.name} ({plugin.origin}): {plugin.error}")


def reload_settings(url: Url = None, data_dir: DataDir = None) -> None:
    """Apply toolcrib.yaml again: roles, toolkits, notifications and certificates. For admins."""
    with connect(url, data_dir) as crib:
        left = crib.admin.reload()
    output.line("Reloaded.")
    if left:
        output.warning(f"Restart the gateway to apply the changes to: {', '.join(left)}.")
