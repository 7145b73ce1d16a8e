"""What `toolcrib resources` and `toolcrib prompts` share."""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from toolcrib._cli import output, values
from toolcrib._cli.exits import UsageError
from toolcrib._cli.options import SavedScope
from toolcrib._formats import library_files as files
from toolcrib._formats.suggest import quote
from toolcrib._protocol.errors import InvalidRequestError, NotFoundError
from toolcrib._protocol.library import MAX_RESOURCE_BYTES, Prompt, Resource
from toolcrib._protocol.limits import describe_size

Item = TypeVar("Item", Resource, Prompt)


Name = Annotated[str, typer.Argument(metavar="NAME", help="As `list` shows it.")]
Source = Annotated[str, typer.Argument(metavar="FILE", help="A file, or - for standard input.")]
NewName = Annotated[str, typer.Option("--name", help="Default: from the file's name.")]
Description = Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")]
Metadata = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="For text that is not Unicode.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite the one of that name.")]
Prefix = Annotated[str, typer.Option(metavar="TEXT", help="Only names that start with this.")]


def read_item(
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


def described(item: Item, description: str, meta: list[str] | None) -> Item:
    metadata = item.metadata | dict(values.split_pairs(meta or ()))
    return dataclasses.replace(item, description=description or item.description, metadata=metadata)


def report_removal(removed: bool, what: str, name: str, scope: SavedScope) -> None:
    if not removed:
        raise NotFoundError(f"The {scope}'s scope has no {what} {quote(name)}.")
    output.note(f"Removed {name}.")
