"""Making a resource or a prompt of a file, for the operator's folders and the command line."""

import mimetypes
import re
from collections.abc import Callable
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from toolcrib._formats.text import TextEncoding, detect_encoding
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.library import Prompt, Resource

Warn = Callable[[str], None]

_NEWER_TYPES = {
    ".md": "text/markdown",
    ".markdown": "text/markdown",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".webp": "image/webp",
}
_NEVER_TEXT = re.compile(r"image/(?!svg)|audio/|video/mp|application/(pdf|zip)")
_FIELD_NAME = re.compile(r"[\w.-]+")
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+\n(.{0,16384}?\n)---[ \t]*+(?:\n|\Z)", re.DOTALL)


@cache
def _known_types() -> dict[str, str]:
    """Python's own table, without the machine's, so that every replica gives the same answer."""
    return mimetypes.MimeTypes().types_map[True] | _NEWER_TYPES


def guess_mime_type(name: str, *, binary: bool) -> str:
    known = _known_types().get(PurePosixPath(name).suffix.lower())
    return known or ("application/octet-stream" if binary else "text/plain")


def check_encoding(name: str) -> str:
    """Raises `ValueError`."""
    try:
        TextEncoding.named(name or "utf-8")
    except ValueError:
        raise ValueError("must name an encoding, such as cp1252 or shift_jis") from None
    return name


def read_resource(name: str, raw: bytes, encoding: str, warn: Warn) -> Resource:
    """`encoding` is for text that is not Unicode. Raises `InvalidRequestError`."""
    mime_type = guess_mime_type(name, binary=False)
    if _NEVER_TEXT.match(mime_type) or (text := _text(raw, encoding, warn)) is None:
        if guess_mime_type(name, binary=True).startswith("text/"):
            warn("It looks binary, so it is kept as bytes and its text is not searched.")
        return Resource(name, raw)
    about, _ = _front_matter(text, warn) if mime_type == "text/markdown" else ({}, text)
    return Resource(name, text, description=_take_description(about), metadata=about)


def read_prompt(name: str, raw: bytes, encoding: str, warn: Warn) -> Prompt:
    if (text := _text(raw, encoding, warn)) is None:
        raise InvalidRequestError("It looks binary. Save the prompt as plain text, in UTF-8.")
    about, template = _front_matter(text, warn)
    description = _take_description(about)
    # "Important: be brief" is YAML too, and must reach the model.
    if template != text and not (description and all(map(_FIELD_NAME.fullmatch, about))):
        warn(
            "The lines between `---` are kept in the template. Front matter needs a "
            "`description`, and one word for each key."
        )
        about, description, template = {}, "", text
    if not template.strip():
        raise InvalidRequestError("The prompt is empty. Write its template.")
    return Prompt(name, template.strip("\n"), description=description, metadata=about)


def _text(raw: bytes, encoding: str, warn: Warn) -> str | None:
    if (found := detect_encoding(raw, legacy=encoding)) is None:
        return None
    try:
        text = found.decode(raw)
    except UnicodeError:
        if found.guessed:
            return None
        message = f"It is not valid {found.name}. Save it as UTF-8, or name its encoding."
        raise InvalidRequestError(message) from None
    if found.guessed and found.name != "utf-8":
        warn(f"It is not UTF-8, and was read as {found.name}. If wrongly, name its encoding.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _front_matter(text: str, warn: Warn) -> tuple[dict[str, Any], str]:
    """The YAML between two `---` lines at the top, with every scalar as text, and the rest."""
    import yaml  # Slow to import, and most commands need none of it.

    if not (found := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        # Aliases can make a few lines stand for gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(found[1])):
            raise yaml.YAMLError
        about = yaml.load(found[1], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = text.count("\n", 0, found.start(1)) + 1 + (mark.line if mark else 0)
        warn(f"Its front matter is not plain YAML (line {line}), so it counts as text. Use quotes.")
        return {}, text
    return (about, text[found.end() :]) if isinstance(about, dict) else ({}, text)


def _take_description(about: dict[str, Any]) -> str:
    keys = [
        k for k, value in about.items() if k.lower() == "description" and isinstance(value, str)
    ]
    return str(about.pop(keys[0])).strip() if keys else ""
