"""Putting toolcrib.yaml and the command line together."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from toolcrib._formats.schema import summarise
from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.model import Settings
from toolcrib_worker._settings.document import Document, read_document
from toolcrib_worker._settings.problems import problems_of

_DEFAULT_NAMES = ("toolcrib.yaml", "toolcrib.yml")


def load_settings(
    file: Path | None, flags: Mapping[str, object], plugin_files: Sequence[Path] = ()
) -> tuple[Settings, Document]:
    """The settings, and the file that they came from. Flags that are not None win over it."""
    document = find_document(file)
    settings = document.read_as(Settings)
    for name, value in flags.items():
        if value is not None:
            try:
                setattr(settings, name, getattr(Settings.model_validate({name: value}), name))
            except ValidationError as error:
                raise StartupError(f"--{summarise(problems_of(error))}") from None
    settings.anchor(document.path.parent, plugin_files)
    return settings, document


def find_document(file: Path | None) -> Document:
    path = (file or _default_file()).absolute()
    return read_document(path) if file or os.path.lexists(path) else Document(path)


def _default_file() -> Path:
    found = sorted(path for path in Path().glob("[Tt]*") if path.name.lower() in _DEFAULT_NAMES)
    if len(found) > 1:
        raise StartupError(
            f"Both {found[0]} and {found[1]} are here. Remove one, or name one with --config."
        )
    return found[0] if found else Path(_DEFAULT_NAMES[0])
