"""`toolcrib resources` and `toolcrib prompts`."""

import base64
import dataclasses
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from toolcrib._cli import output, values
from toolcrib._cli.exits import UsageError
from toolcrib._cli.options import AsJson, DataDir, Url, connect
from toolcrib._errors import InvalidRequestError, NotFoundError
from toolcrib._library import files
from toolcrib._library.models import MAX_RESOURCE_BYTES, Prompt, Resource
from toolcrib._limits import describe_size
from toolcrib._shape import Shape
from toolcrib._suggest import quote

resources_app = typer.Typer()
prompts_app = typer.Typer()

Item = TypeVar("Item", Resource, Prompt)


class Lasting(StrEnum):
    USER = "user"
    OPERATOR = "operator"


Name = Annotated[str, typer.Argument(metavar="NAME")]
Source = Annotated[str, typer.Argument(metavar="FILE", help="A file, or - for standard input.")]
NewName = Annotated[str, typer.Option("--name", help="Default: from the file's name.")]
Description = Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")]
Metadata = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="For text that is not Unicode.")]
Where = Annotated[Lasting, typer.Option(help="An admin's `operator` is for everyone.")]
Prefix = Annotated[str, typer.Option(metavar="TEXT", help="Only names that start with this.")]


def _read(
    make: Callable[[str, bytes, str, files.Warn], Item], source: str, name: str, encoding: str
) -> Item:
    if source == "-" and name == "-":
        raise UsageError("Standard input has no name. Give one with --name.")
    try:
        files.check_encoding(encoding)
    except ValueError as error:
        raise UsageError(f"--encoding {error}.") from None
    try:
        with sys.stdin.buffer if source == "-" else Path(source).open("rb") as file:
            raw = file.read(MAX_RESOURCE_BYTES + 1)
        if len(raw) > MAX_RESOURCE_BYTES:
            raise InvalidRequestError(f"It is past {describe_size(MAX_RESOURCE_BYTES)}. Split it.")
        return make(name, raw, encoding, lambda text: output.warning(f"{quote(source)}: {text}"))
    except OSError as error:
        raise UsageError(f"Cannot read {quote(source)}: {error.strerror}.") from None
    except InvalidRequestError as error:
        raise UsageError(f"Cannot add {quote(source)}. {error}") from None


def _described(item: Item, description: str, meta: list[str] | None) -> Item:
    metadata = item.metadata | dict(values.split_pairs(meta or ()))
    return dataclasses.replace(item, description=description or item.description, metadata=metadata)


def _report_removal(removed: bool, what: str, name: str, scope: Lasting) -> None:
    if not removed:
        raise NotFoundError(f"The {scope}'s scope has no {what} {quote(name)}.")
    output.note(f"Removed {name}.")


@resources_app.callback(invoke_without_command=True)
def resources(
    context: typer.Context,
    prefix: Prefix = "",
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List, search and add documents for a model to read."""
    if context.invoked_subcommand:
        return
    with connect(url, data_dir) as crib:
        found = crib.resources.list(prefix)
    if as_json:
        output.json(found)
    elif not found:
        output.note("No resources. Add one with `toolcrib resources add FILE`.")
    else:
        output.table(
            ["NAME", "SCOPE", "TYPE", "SIZE", "DESCRIPTION"],
            [[r.name, r.scope, r.mime_type, describe_size(r.size), r.description] for r in found],
        )


@resources_app.command("add")
def add_resource(
    source: Source,
    name: NewName = "",
    description: Description = "",
    meta: Metadata = None,
    mime_type: Annotated[str, typer.Option(metavar="TYPE", help="Default: from the name.")] = "",
    encoding: Encoding = "",
    scope: Where = Lasting.USER,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a file as a resource, or replace the one of that name."""
    item = _read(files.read_resource, source, name or Path(source).name, encoding)
    item = dataclasses.replace(_described(item, description, meta), mime_type=mime_type)
    with connect(url, data_dir) as crib:
        (added,) = crib.resources.add_many([item], scope=scope.value)
    output.note(f"Added {added.name} ({added.mime_type}, {describe_size(added.size)}).")


@resources_app.command("get")
def get_resource(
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


@resources_app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORDS")],
    prefix: Prefix = "",
    limit: Annotated[int, typer.Option(min=1, max=100, help="The most to show.")] = 10,
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Find resources by their text and metadata, best first."""
    with connect(url, data_dir) as crib:
        found = crib.resources.search(" ".join(words), prefix=prefix, limit=limit)
    if as_json:
        output.json(found)
    elif not found:
        output.note("Nothing matches.")
    else:
        output.table(["NAME", "EXCERPT"], [[r.name, r.excerpt or r.description] for r in found])


@resources_app.command("remove")
def remove_resource(
    name: Name, scope: Where = Lasting.USER, url: Url = None, data_dir: DataDir = None
) -> None:
    """Delete a resource."""
    with connect(url, data_dir) as crib:
        removed = crib.resources.remove(name, scope=scope.value)
    _report_removal(removed, "resource", name, scope)


@prompts_app.callback(invoke_without_command=True)
def prompts(
    context: typer.Context,
    prefix: Prefix = "",
    as_json: AsJson = False,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """List, add and render prompt templates."""
    if context.invoked_subcommand:
        return
    with connect(url, data_dir) as crib:
        found = crib.prompts.list(prefix)
    if as_json:
        output.json(found)
    elif not found:
        output.note("No prompts. Add one with `toolcrib prompts add FILE`.")
    else:
        output.table(
            ["NAME", "SCOPE", "SLOTS", "DESCRIPTION"],
            [[p.name, p.scope, " ".join(p.slots), p.description] for p in found],
        )


@prompts_app.command("add")
def add_prompt(
    source: Source,
    name: NewName = "",
    description: Description = "",
    meta: Metadata = None,
    encoding: Encoding = "",
    scope: Where = Lasting.USER,
    url: Url = None,
    data_dir: DataDir = None,
) -> None:
    """Add a file with {{name}} slots as a prompt, or replace the one of that name."""
    item = _read(files.read_prompt, source, name or Path(source).stem, encoding)
    item = _described(item, description, meta)
    with connect(url, data_dir) as crib:
        added = crib.prompts.add(
            item.name,
            item.template,
            description=item.description,
            metadata=item.metadata,
            scope=scope.value,
        )
    output.note(f"Added {added.name}. Its slots: {', '.join(added.slots) or 'none'}.")


@prompts_app.command("get")
def get_prompt(
    name: Name, as_json: AsJson = False, url: Url = None, data_dir: DataDir = None
) -> None:
    """Print a prompt's template."""
    with connect(url, data_dir) as crib:
        found = crib.prompts.get(name)
    if as_json:
        output.json(found)
    else:
        output.line(found.template)


@prompts_app.command()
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


@prompts_app.command("remove")
def remove_prompt(
    name: Name, scope: Where = Lasting.USER, url: Url = None, data_dir: DataDir = None
) -> None:
    """Delete a prompt."""
    with connect(url, data_dir) as crib:
        removed = crib.prompts.remove(name, scope=scope.value)
    _report_removal(removed, "prompt", name, scope)
