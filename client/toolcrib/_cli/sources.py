"""`toolcrib sources`: configurations of the toolkits whose tools come from an upstream."""

import os
import re
import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolcrib._cli import output, values
from toolcrib._cli.configurations import state_of, unconfigure
from toolcrib._cli.configure import SettingsFile, gather_settings, report
from toolcrib._cli.exits import UsageError
from toolcrib._cli.importing import add_source, import_servers
from toolcrib._cli.options import AsJson, DataDir, SavedScope, Url, Where, connect, group
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._process.command_words import anchored
from toolcrib._protocol.errors import NotFoundError, PermissionDeniedError
from toolcrib._protocol.models import ConfigurationInfo

if TYPE_CHECKING:
    from toolcrib import Client

app = group("Turn an API or an MCP server into tools.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The start of its tools' paths.")]


class Kind(StrEnum):
    OPENAPI = "openapi"
    MCP = "mcp"
    GRAPHQL = "graphql"


_UPSTREAM = {Kind.OPENAPI: "spec", Kind.MCP: "url", Kind.GRAPHQL: "endpoint"}
_FILES = ("spec", "spec_folder", "schema", "cwd", "home", "read", "write")
_PAIR = re.compile(r"[\w.-]+=")


@app.command("list")
def list_sources(as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """List the sources."""
    with connect(url, data_dir) as crib:
        found = _sources(crib)
    output.listing(
        found,
        as_json,
        ["NAME", "KIND", "SCOPE", "TOOLS", "STATE", "UPSTREAM"],
        lambda s: [s.name, s.toolkit, s.scope, s.tool_count, state_of(s), _upstream(s)],
        empty="There are no sources. Start with `toolcrib sources add openapi NAME SPEC`.",
    )
    for source in found:
        if source.enabled and source.problem and not as_json:
            output.warning(f"{source.name}: {source.problem}")


def _sources(crib: "Client") -> list[ConfigurationInfo]:
    return [each for each in crib.toolkits.configurations() if each.toolkit in _UPSTREAM]


def _upstream(source: ConfigurationInfo) -> str:
    return str(source.config.get(_UPSTREAM[Kind(source.toolkit)], source.config.get("command", "")))


@app.command()
def add(
    kind: Annotated[Kind, typer.Argument(case_sensitive=False, help="What the upstream is.")],
    name: Name,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[UPSTREAM] [KEY=VALUE]... [-- COMMAND...]",
            help="The document's file or URL, or the server's URL, and further settings.",
        ),
    ] = None,
    scope: Where = SavedScope.OPERATOR,
    file: SettingsFile = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a source, or replace the one of this name.

    Other users of this machine can see a command line, so give a secret as KEY=@FILE or KEY=@-.
    """
    settings, command = _read(kind, words or [])
    if command:
        settings.append(f"command={'@' * command[0].startswith('@')}{command[0]}")
    pairs = values.split_pairs(settings)
    with connect(url, data_dir) as crib:
        config = gather_settings(crib, kind, pairs, file)
        config |= {"args": command[1:]} if command[1:] else {}
        config = {key: _anchored(key, value) for key, value in config.items()}
        for held in crib.toolkits.configurations():
            if (held.name, held.scope) == (name, scope) and held.toolkit not in _UPSTREAM:
                raise UsageError(
                    f'"{name}" is a configuration of "{held.toolkit}". Choose another name.'
                )
        try:
            reply = add_source(crib, kind, name, config, scope.value)
        except PermissionDeniedError as error:
            raise PermissionDeniedError(f"{error} For yourself, add --scope user.") from None
    report(reply, as_json)
    if not as_json:
        output.note(f"See its tools with: toolcrib tools {shlex.quote(name)}")


def _read(kind: Kind, words: list[str]) -> tuple[list[str], list[str]]:
    """The words as KEY=VALUE settings, and an MCP server's command."""
    settings: list[str] = []
    key = _UPSTREAM[kind]
    for at, word in enumerate(words):
        if _PAIR.match(word):
            settings.append(word)
        elif kind is Kind.MCP and "://" not in word:
            return settings, _command(words[at:])
        elif any(each.startswith(f"{key}=") for each in settings):
            raise UsageError("Give one upstream, and the other settings as KEY=VALUE.")
        else:
            settings.append(f"{key}={'@' * word.startswith('@')}{word}")
    return settings, []


def _command(words: list[str]) -> list[str]:
    """A command that was quoted as a whole is taken apart as a shell would."""
    if len(words) == 1 and len(words[0].split()) > 1 and not os.access(words[0], os.F_OK):
        try:
            return shlex.split(words[0])
        except ValueError:
            raise UsageError("A quote in the command is not closed.") from None
    return words


def _anchored(key: str, value: Any) -> Any:
    """A worker has a folder of its own, so no path may depend on this one."""
    if isinstance(value, list):
        return [_anchored(key, item) for item in value]
    if isinstance(value, str) and key in ("command", "args"):
        return anchored(value, Path.cwd(), is_program=key == "command")
    if isinstance(value, str) and key in _FILES and "://" not in value:
        return str(Path(value).expanduser().absolute())
    return value


app.command("import")(import_servers)


@app.command()
def refresh(name: Name, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """Read a source's tools again. If that fails, it keeps those that it had."""
    with connect(url, data_dir) as crib:
        report(crib.toolkits.refresh(name), as_json)


@app.command()
def remove(name: Name, url: Url = None, data_dir: DataDir = None) -> None:
    """Remove a source, its secrets and its worker."""
    with connect(url, data_dir) as crib:
        names = [source.name for source in _sources(crib)]
    if name not in names:
        raise NotFoundError(f"There is no source {quote(name)}.{did_you_mean(name, names)}")
    unconfigure(name, url, data_dir)
