"""Walking folders in order of name, without following links."""

import os
import stat
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from toolcrib_worker.toolkits.files._glob import Glob, Progress
from toolcrib_worker.toolkits.files._page import Page, PageFullError
from toolcrib_worker.toolkits.files._root import MAX_DEPTH, MAX_NAMES, Place

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}

Found = Generator[tuple[Place, os.stat_result], None, None]


def list_entries(top: Place, glob: Glob, skip: Collection[str], page: Page) -> dict[str, Any]:
    with suppress(PageFullError), closing(walk(top, glob, skip, page)) as found:
        for place, status in found:
            entry = _describe(place, status)
            page.add(entry, len(entry["path"]), place)
    return page.result("entries")


def walk(top: Place, glob: Glob, skip: Collection[str], page: Page) -> Found:
    """What matches below a folder, from the page's cursor on. A file yields itself."""

    def inside(parent: Place, progress: Progress) -> Found:
        with parent.open_folder() as folder:
            for name in _sorted_names(folder):
                parts = (*parent.parts, name)
                if parts < page.first_parts[: len(parts)]:
                    continue
                place = parent.child(folder, name)
                page.reach(place)
                if reached := glob.advance(progress, name):
                    try:
                        yield from visit(place, reached)
                    except FileNotFoundError:
                        pass  # It went after its folder was read.
                    except OSError as error:
                        page.skip(place, error.strerror)

    def visit(place: Place, progress: Progress) -> Found:
        status = place.status()
        if (
            glob.matches(progress)
            and place.parts >= page.first_parts
            and not place.is_secret(status)
        ):
            yield place, status
        if stat.S_ISDIR(status.st_mode) and glob.goes_deeper(progress):
            if place.name in skip:
                page.skip(place, "Entered only when path names it")
            elif len(place.parts) >= MAX_DEPTH:
                page.skip(place, f"More than {MAX_DEPTH} levels deep")
            else:
                yield from inside(place, progress)

    if stat.S_ISDIR((status := top.status()).st_mode):
        yield from inside(top, glob.start)
    else:
        yield top, status


def _sorted_names(folder: int) -> list[str]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, MAX_NAMES + 1)]
    if len(names) > MAX_NAMES:
        raise OSError(0, f"More than {MAX_NAMES:,} entries in one folder")
    return sorted(names)


def _describe(place: Place, status: os.stat_result) -> dict[str, Any]:
    kind = _TYPES.get(stat.S_IFMT(status.st_mode), "other")
    entry: dict[str, Any] = {"path": place.path, "type": kind}
    if kind == "file":
        entry["size"] = status.st_size
        with suppress(ValueError, OverflowError, OSError):  # A year that no calendar has.
            entry["modified"] = f"{datetime.fromtimestamp(status.st_mtime, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return entry
