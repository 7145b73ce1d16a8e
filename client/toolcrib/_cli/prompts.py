"""`toolcrib prompts`."""

from pathlib import Path
from typing import Annotated

import typer

from toolcrib._cli import output, values
from toolcrib._cli.library import (
    Description,
    Encoding,
    Metadata,
    Name,
    NewName,
    Prefix,
    Replace,
    Source,
    described,
    read_item,
    report_removal,
)
from toolcrib._cli.options import AsJson, DataDir, SavedScope, Url, Where, connect, group
from toolcrib._formats import library_files as files
from toolcrib._formats.shape import Shape

app = group("List, add and render prompt templates.")


@app.command("list")
def list_prompts(
    prefix: Prefix = "", as_json: AsJson = False, url: Url = None, data_dir: DataDir = None
) -> None:
    """List the prompts, without their templates."""
    with connect(url, data_dir) as crib:
        found = crib.prompts.list(prefix)
    output.listing(
        found,
        as_json,
        ["NAME", "SCOPE", "SLOTS", "DESCRIPTION"],
        lambda p: [p.name, p.scope, " ".join(p.slots), p.description],
        empty="No prompts. Add one with `toolcrib prompts add FILE`.",
    )


@app.command()
def add(
    source: Source,
    name: NewName = "",
    description: Description = "",
    meta: Metadata = None,
    encoding: Encoding = "",
    replace: Replace = False,
    scope: Where = SavedScope.USER,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a file with {{name}} slots as a prompt."""
    item = read_item(files.read_prompt, source, name or Path(source).stem, encoding)
    item = described(item, description, meta)
    with connect(url, data_dir) as crib:
        added = crib.prompts.add(
            item.name,
            item.template,
            description=item.description,
            metadata=item.metadata,
            scope=scope.value,
            replace=replace,
        )
    output.note(f"Added {added.name}. Its slots: {', '.join(added.slots) or 'none'}.")


@app.command()
def get(name: Name, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None) -> None:
    """Print a prompt's template."""
    with connect(url, data_dir) as crib:
        found = crib.prompts.get(name)
    if as_json:
        output.json(found)
    else:
        output.line(found.template)


@app.command()
def render(
    name: Name,
    slots: Annotated[
        list[str] | None, typer.Argument(metavar="SLOT=VALUE", help="@FILE reads a value.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Print a prompt with its slots filled."""
    pairs = values.split_pairs(slots or ())
    all_text = Shape({"properties": {slot: {"type": "string"} for slot, _ in pairs}})
    with connect(url, data_dir) as crib:
        text = crib.prompts.render(name, values.read_pairs(pairs, all_text))
    if as_json:
        output.json(text)
    else:
        output.line(text)


@app.command()
def remove(
    name: Name, scope: Where = SavedScope.USER, url: Url = None, data_dir: DataDir = None
) -> None:
    """Delete a prompt."""
    with connect(url, data_dir) as crib:
        removed = crib.prompts.remove(name, scope=scope.value)
    report_removal(removed, "prompt", name, scope)
