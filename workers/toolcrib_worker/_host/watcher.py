"""Noticing that a plugin's code has changed, for `serve --reload`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from toolcrib_worker._host.discovery import OWN_DISTRIBUTION, Candidate
from toolcrib_worker._host.plugins import Plugins

_LOOK_SECONDS = 0.25

FileVersions = dict[str, list[tuple[Path, int, int]]]


def _all_versions(plugins: Plugins) -> FileVersions:
    return {
        each.name: _file_versions(each)
        for each in plugins.candidates
        if each.origin != OWN_DISTRIBUTION
    }


async def changes(plugins: Plugins) -> AsyncIterator[list[str]]:
    """The names of changed plugins, each time their files have stopped changing."""
    loaded = seen = _all_versions(plugins)
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        earlier, seen = seen, await asyncio.to_thread(_all_versions, plugins)
        if seen == earlier != loaded:
            changed = [name for name, files in seen.items() if files != loaded.get(name)]
            loaded = seen
            if changed:
                yield changed


def _file_versions(plugin: Candidate) -> list[tuple[Path, int, int]]:
    files = [Path(plugin.path)] if plugin.path else []
    if plugin.folder:
        files = sorted(f for f in Path(plugin.folder).rglob("*") if f.suffix in (".py", ".toml"))
    found = []
    for file in files:
        with contextlib.suppress(OSError):
            status = file.stat()
            found.append((file, status.st_mtime_ns, status.st_size))
    return found
