"""`toolcrib resources`."""

import base64
import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from toolcrib._cli import output
from toolcrib._cli.exits import UsageError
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
from toolcrib._formats.suggest import quote
from toolcrib._protocol.limits import describe_size

app = group("List, search and add documents for a model to read.")


@app.command("list")
def list_resources(
    prefix: Prefix = "", as_json: AsJson = False, url: Url = None, data_dir: DataDir = None
) -> None:
    """List the resources, without their content."""
    with connect(url, data_dir) as crib:
        found = crib.resources.list(prefix)
    output.listing(
        found,
        as_json,
        ["NAME", "SCOPE", "TYPE", "SIZE", "DESCRIPTION"],
        lambda r: [r.name, r.scope, r.mime_type, describe_size(r.size), r.description],
        empty="No resources. Add one with `toolcrib resources add FILE`.",
    )


@app.command()
def add(
    source: Source,
    name: NewName = "",
    description: Description = "",
    meta: Metadata = None,
    mime_type: Annotated[str, typer.Option(metavar="TYPE", help="Default: from the name.")] = "",
    encoding: Encoding = "",
    replace: Replace = False,
    scope: Where = SavedScope.USER,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a file as a resource."""
    item = read_item(files.read_resource, source, name or Path(source).name, encoding)
    item = dataclasses.replace(described(item, description, meta), mime_type=mime_type)
    with connect(url, data_dir) as crib:
        (added,) = crib.resources.add_many([item], scope=scope.value, replace=replace)
    output.note(f"Added {added.name} ({added.mime_type}, {describe_size(added.size)}).")


@app.command()
def get(
    name: Name,
    save: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it to a file.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Print a resource, or save it."""
    with connect(url, data_dir) as crib:
        found = crib.resources.get(name)
    content = found.content
    if save:
        try:
            save.write_bytes(content.encode() if isinstance(content, str) else content)
        except OSError as error:
            raise UsageError(f"Cannot write {quote(str(save))}: {error.strerror}.") from None
    elif as_json:
        text = content if isinstance(content, str) else base64.b64encode(content).decode()
        output.json(dataclasses.replace(found, content=text))
    elif isinstance(content, str):
        output.line(content)
    else:
        raise UsageError(f"{quote(name)} is not text. Save it with --output FILE.")


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORDS", help="What to look for.")],
    prefix: Prefix = "",
    limit: Annotated[int, typer.Option(min=1, max=100, help="The most to show.")] = 10,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Find resources by their text and metadata, best first."""
    with connect(url, data_dir) as crib:
        found = crib.resources.search(" ".join(words), prefix=prefix, limit=limit)
    output.listing(
        found,
        as_json,
        ["NAME", "EXCERPT"],
        lambda r: [r.name, r.excerpt or r.description],
        empty="Nothing matches.",
    )


@app.command()
def remove(
    name: Name, scope: Where = SavedScope.USER, url: Url = None, data_dir: DataDir = None
) -> None:
    """Delete a resource."""
    with connect(url, data_dir) as crib:
        removed = crib.resources.remove(name, scope=scope.value)
    report_removal(removed, "resource", name, scope)
