"""`toolcrib call`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolcrib._cli import interaction as asking
from toolcrib._cli import values
from toolcrib._cli.exits import Exit, UsageError
from toolcrib._cli.options import AsJson, DataDir, Url, connect
from toolcrib._cli.progress import Activity
from toolcrib._cli.results import JsonPrinter, TextPrinter
from toolcrib._formats.shape import Shape
from toolcrib._protocol.models import ToolDefinition

if TYPE_CHECKING:
    from toolcrib import Client


def call(
    tool: Annotated[
        str, typer.Argument(metavar="TOOL", help="A path, or a name that only one tool has.")
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="JSON|KEY=VALUE",
            help="Pairs, a JSON object, @FILE, or - for standard input.",
        ),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Default: the gateway's.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Approve the call without asking, if you may.")
    ] = False,
    approval: Annotated[str | None, typer.Option(metavar="ID", help="An approval to use.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Call a tool.

    A value takes the type that the tool's schema gives it. KEY=@FILE reads a value from a file.
    Progress goes to standard error, and Ctrl-C cancels the call.
    """
    if timeout is not None and not timeout > 0:
        raise UsageError("--timeout must be more than zero seconds.")
    document = _document(arguments or [])
    pairs = values.split_pairs(arguments or ()) if document is None else []
    activity = Activity()
    on_approval, on_elicit = (
        asking.approver(yes, activity.make_room),
        asking.answerer(activity.make_room),
    )
    with connect(url, data_dir, on_approval=on_approval, on_elicit=on_elicit) as crib:
        definition = _find(crib, tool, [key for key, _ in pairs])
        given: str | dict[str, Any] = document or values.read_pairs(
            pairs, Shape(definition.input_schema)
        )
        printer = JsonPrinter(definition.streaming) if as_json else TextPrinter()
        stream = crib.tools.stream(tool, given, timeout=timeout, approval_id=approval)
        with activity, stream as events:
            for event in events:
                if event.kind == "chunk":
                    activity.make_room()
                    printer.chunk(event)
                elif event.kind != "elicit":
                    activity.show(event)
    printer.result(events.result)
    if not events.result.success:
        raise typer.Exit(Exit.FAILED)


def _document(words: list[str]) -> str | None:
    """The arguments' JSON text, if they were given as one document."""
    first = words[0].lstrip() if words else ""
    if not (first == "-" or first.startswith(("@", "{", "["))):
        return None
    if len(words) > 1:
        raise UsageError("Give one JSON object, in quotes, or key=value pairs; not both.")
    if first.startswith(("{", "[")):
        return values.checked_json(words[0], "the arguments")
    return values.read_json(first.removeprefix("@"))


def _find(crib: "Client", name: str, keys: list[str]) -> ToolDefinition:
    """The tool that `name` probably means, for its schema. The gateway decides which one runs."""
    head, dot, rest = name.partition(".")
    found = crib.tools.list(query=name.rpartition(".")[2])
    matches = [t for t in found if t.path == name] or [t for t in found if t.name == name]
    if not matches and dot and (toolkit := crib.toolkits.get(head)):
        matches = [t for t in found if t.toolkit == toolkit.name and t.name == rest]
    return max(
        matches,
        key=lambda tool: sum(parameter.name in keys for parameter in tool.input_parameters),
        default=ToolDefinition(name=name),
    )
