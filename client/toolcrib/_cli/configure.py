"""`toolcrib configure`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolcrib._cli import output, values
from toolcrib._cli.exits import Exit, UsageError
from toolcrib._cli.options import AsJson, DataDir, SavedScope, Url, Where, connect
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape
from toolcrib._protocol.models import ConfigureResult

if TYPE_CHECKING:
    from toolcrib import Client

SettingsFile = Annotated[
    str | None,
    typer.Option("--file", metavar="FILE", help="A JSON file of settings; - is standard input."),
]


def configure(
    toolkit: Annotated[str, typer.Argument(metavar="TOOLKIT", help="Its name or alias.")],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE", help="The settings.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The start of its tools' paths. Default: the toolkit's name.")
    ] = None,
    scope: Where = SavedScope.USER,
    file: SettingsFile = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Check a toolkit's settings, and save them.

    On a terminal it asks for what is missing. Other users of this machine can see a command line,
    so give a secret at the prompt, or as KEY=@FILE, KEY=@- or --file.
    """
    with connect(url, data_dir) as crib:
        config = gather_settings(crib, toolkit, values.split_pairs(settings or ()), file)
        report(crib.toolkits.configure(toolkit, config, name=name, scope=scope.value), as_json)


def gather_settings(
    crib: "Client", toolkit: str, pairs: list[tuple[str, str]], file: str | None
) -> dict[str, Any]:
    """From the pairs, then the file, then a terminal."""
    if file == "-" and any(value == "@-" for _, value in pairs):
        raise UsageError("Standard input cannot hold both the file and a value. Keep one.")
    from_file = json_text.parse_object(values.read_json(file)) if file else {}
    # For an unknown toolkit, go on: the gateway's refusal suggests the nearest.
    known = crib.toolkits.get(toolkit)
    shape = Shape(known.schema if known else {})
    config = _merged(from_file, values.read_pairs(pairs, shape, trim_files=True), shape)
    return config | _ask_for_missing(shape, config) if sys.stdin.isatty() else config


def report(reply: ConfigureResult, as_json: bool) -> None:
    if as_json:
        output.json(reply)
    elif reply.status == "ok":
        output.line(reply.message.removesuffix(" ".join(reply.warnings)).rstrip())
        for warning in reply.warnings:
            output.warning(warning)
    else:
        output.error(reply.message)
    if reply.status != "ok":
        raise typer.Exit(Exit.FAILED)


def _merged(under: dict[str, Any], over: dict[str, Any], shape: Shape) -> dict[str, Any]:
    merged = dict(over)
    for key, value in under.items():
        name = shape.spelling(key)
        if name not in over:
            merged[key] = value
        elif isinstance(value, dict) and isinstance(over[name], dict):
            merged[name] = _merged(value, over[name], shape.member(name))
    return merged


def _ask_for_missing(shape: Shape, config: dict[str, Any]) -> dict[str, Any]:
    given = {shape.spelling(key): value for key, value in config.items()}
    settled = given.keys() | shape.stood_in_for(given)
    required = set(shape.get("required", ())) - settled
    if not required:
        return {}
    answers = {}
    for name, member in shape.properties.items():
        # Somebody who is asked for the rest expects to be asked for a password too.
        offered = member.get("writeOnly") and not member.get("x-shorthand-for")
        if name in required or (offered and name not in settled):
            answer = ask_for(name, member, required=name in required)
            if answer:
                answers[name] = values.typed(answer, member)
    return answers


def ask_for(name: str, member: Shape, *, required: bool) -> str:
    hints = [member.get("description", "").partition("\n")[0].removesuffix(".")]
    hints.append(", ".join(map(output.cell, member.get("enum", ()))))
    hints.append("" if required else "Enter to skip")
    hint = "; ".join(filter(None, hints))
    answer: str = typer.prompt(
        output.one_line(f"{name} ({hint})" if hint else name),
        default=None if required else "",
        show_default=False,
        hide_input=bool(member.get("writeOnly")),
        err=True,
    )
    return answer
