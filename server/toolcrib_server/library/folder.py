"""Reading the operator's folders. Each replica reads its own, once, and holds them in memory."""

import dataclasses
import logging
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from toolcrib import InvalidRequestError, LimitError
from toolcrib._formats.library_files import read_prompt, read_resource
from toolcrib._formats.suggest import quote
from toolcrib._process.local import KEY_FILE
from toolcrib._protocol.errors import StartupError
from toolcrib._protocol.library import MAX_RESOURCE_BYTES
from toolcrib._protocol.limits import describe_size
from toolcrib_server.datadir import SECRET_KEY_FILE, STORE_FILE
from toolcrib_server.library.entries import Draft, Kind, check_totals, draft

log = logging.getLogger(__name__)

_CLUTTER = re.compile(r"\..*|~\$.*|.*~|#.*#|thumbs\.db|desktop\.ini|__macosx|Icon\r", re.IGNORECASE)
"""Hidden files, and what editors and file browsers leave behind."""
_GATEWAY_FILES = {KEY_FILE, SECRET_KEY_FILE, STORE_FILE}
_MAX_DEPTH = 32


def read_folder(kind: Kind, folder: str, encoding: str) -> list[Draft]:
    """A file that cannot be used is left out, with a warning. Raises `StartupError`."""
    if not folder:
        return []
    root = Path(folder).resolve()
    drafts: dict[str, Draft] = {}
    size = words = 0
    try:
        for path in _files(root, [root]):
            if (made := _read(kind, root, path, encoding)) is None:
                continue
            if (name := made.entry.info.name) in drafts:
                _warn(path, f"Left out: another file has the name {quote(name)}. Rename one.")
                continue
            drafts[name] = made
            size, words = size + made.size, words + made.words
            check_totals(len(drafts), size, words)
    except OSError as error:
        raise StartupError(f"library.{kind}s: cannot read {folder}: {error.strerror}.") from None
    except LimitError as error:
        raise StartupError(f"library.{kind}s: {folder} holds too much. {error}") from None
    return list(drafts.values())


def _warn(path: Path, message: str) -> None:
    log.warning("%s in %s: %s", quote(path.name), ascii(str(path.parent)), message)


def _files(folder: Path, trail: list[Path]) -> Iterator[Path]:
    """`trail` has the real folders that led here, from the root on."""
    paths = sorted(folder.iterdir())
    if any(path.name in _GATEWAY_FILES for path in paths):
        raise StartupError(
            f"library: {folder} is a gateway's data directory, and every user could read its keys. "
            "Keep the two apart."
        )
    for path in paths:
        if _CLUTTER.fullmatch(path.name):
            continue
        try:
            real = Path(os.path.realpath(path, strict=True))
            if not real.is_relative_to(trail[0]) or real.name in _GATEWAY_FILES:
                _warn(path, "Left out: it links out of the folder. Copy it in.")
            elif real.is_file() and real.name.startswith("."):
                _warn(path, "Left out: it links to a hidden file. Copy it in.")
            elif real.is_file():
                yield path
            elif real in trail or len(trail) > _MAX_DEPTH:
                _warn(path, f"Left out: it loops, or is more than {_MAX_DEPTH} folders deep.")
            elif real.is_dir():
                yield from _files(path, [*trail, real])
        except OSError as error:
            _warn(path, f"Left out: {error.strerror}.")


def _read(kind: Kind, root: Path, path: Path, encoding: str) -> Draft | None:
    name, warn = path.relative_to(root), partial(_warn, path)
    try:
        about = path.stat()
        if about.st_size > MAX_RESOURCE_BYTES:
            raise LimitError(f"It is past {describe_size(MAX_RESOURCE_BYTES)}. Split it.")
        if kind == "prompt":
            stem = name.with_suffix("").as_posix()
            made = draft(read_prompt(stem, path.read_bytes(), encoding, warn), "operator")
        else:
            resource = read_resource(name.as_posix(), path.read_bytes(), encoding, warn)
            made = draft(resource, "operator")
    except (OSError, InvalidRequestError, LimitError) as error:
        warn(f"Left out. {error.strerror if isinstance(error, OSError) else error}")
        return None
    info = dataclasses.replace(made.entry.info, updated_at=about.st_mtime)
    return dataclasses.replace(made, entry=dataclasses.replace(made.entry, info=info))
