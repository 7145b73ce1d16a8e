"""`toolcrib toolkits` and `toolcrib tools`."""

from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.options import AsJson, DataDir, Url, connect
from toolcrib._protocol.models import ToolDefinition

Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="TAG", help="Keep those with this tag. May be repeated."),
]


def _summary(description: str) -> str:
    first, stop, _ = " ".join(description.partition("\n\n")[0].split()).partition(". ")
    return first + stop.rstrip()


def _signature(tool: ToolDefinition) -> str:
    return " ".join(p.name if p.required else f"[{p.name}]" for p in tool.input_parameters)


def toolkits(
    tag: Tags = None,
    category: Annotated[str | None, typer.Option(help="Keep those of this category.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List the toolkits that you may use."""
    with connect(url, data_dir) as crib:
        found = crib.toolkits.list(filter_tags=tag, category=category)
    output.listing(
        found,
        as_json,
        ["NAME", "ALIAS", "CATEGORY", "CONFIGURED", "DESCRIPTION"],
        lambda t: [
            t.name,
            t.alias,
            t.category,
            "yes" if t.configured else "no",
            _summary(t.description),
        ],
        empty="No toolkits match." if tag or category else "The gateway has no toolkits.",
    )


def tools(
    query: Annotated[
        list[str] | None, typer.Argument(metavar="QUERY", help="Words to search for.")
    ] = None,
    tag: Tags = None,
    everything: Annotated[bool, typer.Option("--all", help="List deferred tools too.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List or search the tools that you can call."""
    with connect(url, data_dir) as crib:
        found = crib.tools.list(tags=tag, query=" ".join(query or ()), include_deferred=everything)
    output.listing(
        found,
        as_json,
        ["TOOL", "ARGUMENTS", "EFFECTS", "DESCRIPTION"],
        lambda t: [t.path, _signature(t), t.side_effects, _summary(t.description)],
        empty=(
            "No tools found. A toolkit's tools appear after `toolcrib configure TOOLKIT`, "
            "and deferred ones with a query or --all."
        ),
    )
