"""`toolcrib sources import`."""

import functools
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolcrib._cli import editor_files, output
from toolcrib._cli.exits import Exit, UsageError
from toolcrib._cli.options import DataDir, SavedScope, Url, Where, connect
from toolcrib._process.local import WRITER
from toolcrib._protocol.models import ConfigurationInfo, ConfigureResult, Scope

if TYPE_CHECKING:
    from toolcrib import Client

_KEEP = "keep; --replace would set its secrets again"
_LISTED = ("url", "command", "args", "cwd")
_OF_AN_ENTRY = ("url", "headers", "query", "command", "args", "env", "cwd", "auth")
"""A source keeps its other settings, such as a filter, when it is replaced."""


@dataclass
class _Step:
    server: str
    source: str
    action: str
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    problem: str = ""


def import_servers(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="Of Claude Desktop, Claude Code, Cursor or VS Code."),
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the sources that have these names.")
    ] = False,
    scope: Where = SavedScope.OPERATOR,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add each MCP server in an editor's file as a source. The file is not changed."""
    key, servers = editor_files.servers_in(file)
    with connect(url, data_dir) as crib:
        steps = _plan(crib, servers, replace)
        rows = [[s.server, s.source, _upstream(s.settings), s.problem or s.action] for s in steps]
        output.table(["SERVER", "SOURCE", "UPSTREAM", "PLAN"], rows)
        if not (yes or typer.confirm("Import them?", default=False, err=True)):
            raise typer.Exit(Exit.FAILED)
        for step in steps:
            if step.settings and not step.problem:
                _carry_out(crib, step, scope.value)
            if step.problem:
                output.error(f"{step.server}: {step.problem}")
    if any(step.settings and not step.problem for step in steps):
        output.note("This one entry replaces those that were imported:")
        if scope is not SavedScope.OPERATOR:
            output.warning("An editor calls as a user of its own. Give it your TOOLCRIB_KEY too.")
        output.json(_replacement(key, data_dir))
    if any(step.problem for step in steps):
        raise typer.Exit(Exit.FAILED)


def add_source(
    crib: "Client", kind: str, name: str, settings: dict[str, Any], scope: Scope
) -> ConfigureResult:
    """An MCP server that has its users sign in is set up for that."""
    configure = crib.toolkits.configure
    reply = configure(kind, settings, name=name, scope=scope)
    if "auth" in settings or [problem.field for problem in reply.problems] != ["auth.type"]:
        return reply
    return configure(kind, settings | {"auth": {"type": "oauth"}}, name=name, scope=scope)


def _plan(crib: "Client", servers: list[tuple[str, Any, Path]], replace: bool) -> list[_Step]:
    held: dict[str, ConfigurationInfo] = {c.name: c for c in crib.toolkits.configurations()}
    taken = {word for toolkit in crib.toolkits.list() for word in (toolkit.name, toolkit.alias)}
    taken |= {name for name, each in held.items() if each.toolkit != "mcp"}
    ask, uses, steps = functools.cache(_ask), Counter[str](), []
    for server, entry, project in servers:
        if editor_files.is_toolcrib(entry) or editor_files.is_disabled(entry):
            why = "disabled" if editor_files.is_disabled(entry) else "Toolcrib itself"
            steps.append(_Step(server, "", f"skip: it is {why}"))
            continue
        stem = editor_files.source_name(server)
        name = stem = f"{stem}_mcp" if stem in taken else stem
        while name in uses:
            uses[stem] += 1
            name = f"{stem}_{uses[stem]}"
        uses[name] += 1
        steps.append(step := _Step(server, name, "add"))
        try:
            step.settings = editor_files.settings_of(entry, project, ask)
        except UsageError as error:
            step.problem = str(error)
            continue
        if old := held.get(name):
            _compare(step, old, replace)
    return steps


def _compare(step: _Step, old: ConfigurationInfo, replace: bool) -> None:
    """A source of the same name may be another project's, and its secrets cannot be read back."""
    if replace:
        step.action = "replace"
        step.settings |= {k: v for k, v in old.config.items() if k not in _OF_AN_ENTRY}
    elif all((old.config.get(key) or None) == (step.settings.get(key) or None) for key in _LISTED):
        step.action = _KEEP
    else:
        step.problem = f'Another source is called "{step.source}". Pass --replace, or rename one.'


def _ask(name: str) -> str:
    if not sys.stdin.isatty():
        raise UsageError(f'It needs the input "{name}". Import it on a terminal, to type that.')
    return str(typer.prompt(output.one_line(name), hide_input=True, err=True))


def _carry_out(crib: "Client", step: _Step, scope: Scope) -> None:
    if step.action == _KEEP:
        return output.line(f"{step.source}: unchanged")
    reply = add_source(crib, "mcp", step.source, step.settings, scope)
    if reply.status != "ok":
        step.problem = reply.message
        return None
    output.line(f"{step.source}: imported")
    for warning in reply.warnings:
        output.warning(f"{step.source}: {warning}")
    held = (c.config for c in crib.toolkits.configurations() if c.name == step.source)
    if any(config.get("auth", {}).get("type") == "oauth" for config in held):
        output.note(f"Sign in for your editor: toolcrib connect {step.source} --user {WRITER}")
    return None


def _upstream(settings: dict[str, Any]) -> str:
    """Whoever agrees should see what will run. The secrets are elsewhere by now."""
    return settings.get("url") or " ".join([settings.get("command", ""), *settings.get("args", ())])


def _replacement(key: str, data_dir: Path | None) -> dict[str, Any]:
    args = ["mcp", "--allow-writes"]
    args += ["--data-dir", str(data_dir.absolute())] if data_dir else []
    return {key: {"toolcrib": {"command": shutil.which("toolcrib") or "toolcrib", "args": args}}}
