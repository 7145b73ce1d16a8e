"""Finding plugins and checking their manifests. No plugin code is imported at this stage."""

import asyncio
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolcrib._host_settings import HostSettings, PluginSettings
from toolcrib._suggest import did_you_mean
from toolcrib_worker._host import scan
from toolcrib_worker._host.children import Children
from toolcrib_worker._host.environment import base_environment
from toolcrib_worker._host.manifest import DEFAULT_ORDER, MANIFEST_FILE, read_manifest
from toolcrib_worker._sdk.errors import PluginError

OWN_DISTRIBUTION = "toolcrib"


@dataclass(kw_only=True)
class Candidate:
    """A plugin that was found. If `error` is set, it goes no further."""

    name: str
    source: str
    settings: PluginSettings
    version: str = ""
    module: str = ""
    path: str = ""
    namespaces: list[str] = field(default_factory=list)
    """Empty for a one-file plugin, which has no manifest."""
    order: int = DEFAULT_ORDER
    error: str = ""

    @property
    def precedence(self) -> tuple[bool, bool, int, str]:
        """Who keeps a name that two claim. No `order` lets a plugin take a built-in's."""
        return self.source != OWN_DISTRIBUTION, bool(self.path), self.order, self.name


async def discover(settings: HostSettings, children: Children) -> list[Candidate]:
    """Every plugin that is installed or named in the settings, in order of precedence."""
    by_name = {entry.name: entry for entry in settings.plugins if entry.name}
    installed = await _scan(sys.executable, children, settings.load_timeout)
    found = [_from_package(entry, by_name) for entry in installed["plugins"]]
    known = [candidate.name for candidate in found]
    for name, entry in by_name.items():
        if name not in known and entry.enabled:
            error = f"No installed plugin has this name.{did_you_mean(name, known)}"
            found.append(Candidate(name=name, source="settings", settings=entry, error=error))
    files = {Path(entry.path).resolve(): entry for entry in settings.plugins if entry.path}
    found += [_from_file(path, entry) for path, entry in files.items()]
    for candidate in found:
        if not candidate.settings.enabled:
            candidate.error = "It is switched off. Remove `enabled: false` to use it."
    return sorted(found, key=lambda candidate: candidate.precedence)


async def _scan(python: str, children: Children, timeout: float) -> Any:
    output: list[str] = []
    child, channel = children.spawn(
        [python, "-P", scan.__file__], base_environment(), output.append
    )
    channel.close()
    await asyncio.wait([child.exited], timeout=timeout)
    child.kill("took too long")
    if await child.exited:
        raise PluginError(f"{python} could not list its plugins: {''.join(output)[-2000:]}")
    return json.loads("".join(output).rpartition("\n")[2])


def _from_package(entry: dict[str, Any], by_name: dict[str, PluginSettings]) -> Candidate:
    candidate = Candidate(
        name=entry["name"],
        source=entry["distribution"],
        settings=PluginSettings(name=entry["name"]),
        version=entry["version"],
        module=entry["module"],
    )
    files = (Path(folder, MANIFEST_FILE) for folder in entry["folders"])
    try:
        if (file := next((file for file in files if file.is_file()), None)) is None:
            raise PluginError(
                f'It has no manifest. Put a {MANIFEST_FILE} in the package "{candidate.module}", '
                "and make sure that the build includes it."
            )
        manifest = read_manifest(file)
        candidate.name = manifest.name
        candidate.version = manifest.version or candidate.version
        candidate.namespaces = manifest.namespaces
        candidate.order = manifest.order
    except PluginError as error:
        candidate.error = str(error)
    candidate.settings = by_name.get(candidate.name, candidate.settings)
    return candidate


def _from_file(path: Path, settings: PluginSettings) -> Candidate:
    candidate = Candidate(name=path.stem, source=str(path), settings=settings, path=str(path))
    if not path.is_file():
        candidate.error = "There is no such file. Give the path of a Python file."
    return candidate
