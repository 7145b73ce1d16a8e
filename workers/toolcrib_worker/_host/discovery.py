"""Finding plugins and checking their manifests. No plugin code is imported at this stage."""

import asyncio
import json
import logging
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolcrib._formats.suggest import did_you_mean
from toolcrib_worker._host import scan
from toolcrib_worker._host.children import Children
from toolcrib_worker._host.environment import base_environment
from toolcrib_worker._host.manifest import DEFAULT_ORDER, MANIFEST_FILE, read_manifest
from toolcrib_worker._sdk.errors import PluginError
from toolcrib_worker._settings.host import HostSettings, PluginSettings

log = logging.getLogger(__name__)

OWN_DISTRIBUTION = "toolcrib"


@dataclass(frozen=True)
class Environment:
    """One Python installation, and where its code is."""

    python: str
    prefixes: list[str] = field(default_factory=list)
    search_path: list[str] = field(default_factory=list)
    editables: list[str] = field(default_factory=list)
    runtime_files: list[str] = field(default_factory=list)
    """Its shared libraries, certificate authorities and time zones, which may be anywhere."""


@dataclass(kw_only=True)
class Candidate:
    """A plugin that was found. If `error` is set, it goes no further."""

    name: str
    origin: str
    settings: PluginSettings
    environment: Environment = Environment(sys.executable)
    version: str = ""
    module: str = ""
    path: str = ""
    folder: str = ""
    """A package's, where its manifest is."""
    namespaces: list[str] = field(default_factory=list)
    """Empty for a one-file plugin, which has no manifest."""
    order: int = DEFAULT_ORDER
    network: list[str] | None = None
    """The hosts that its manifest declares, if it does."""
    error: str = ""
    stale: str = ""
    """Why its manifest no longer loads, if what is here is from the last that did."""

    @property
    def is_built_in(self) -> bool:
        return self.origin == OWN_DISTRIBUTION

    @property
    def label(self) -> str:
        """How toolcrib.yaml names it."""
        return f"path: {self.path}" if self.path else f"name: {self.name}"

    @property
    def precedence(self) -> tuple[bool, bool, int, str]:
        """Who keeps a name that two claim. No `order` lets a plugin take a built-in's."""
        return not self.is_built_in, bool(self.path), self.order, self.name


def trace(plugin: Candidate, step: str) -> None:
    if os.environ.get("TOOLCRIB_TRACE_PLUGINS", "0") not in ("", "0"):
        log.info("Plugin %s (%s): %s", plugin.name, plugin.origin, step)


async def discover(
    settings: HostSettings, children: Children, serving: Sequence[Candidate]
) -> list[Candidate]:
    """Every plugin that is installed or named in the settings, in order of precedence.

    One that is `serving` keeps its manifest if the file has broken since.
    """
    entries = {entry.name or Path(entry.path).resolve(): entry for entry in settings.plugins}
    found: list[Candidate] = []
    for python in dict.fromkeys(["", *(entry.python for entry in entries.values())]):
        here = {key: entry for key, entry in entries.items() if entry.python == python}
        try:
            environment, installed = await _scan(python, children, settings.load_timeout)
        except (PluginError, OSError) as error:
            if not python:
                raise
            remedy = "`python` must name a virtual environment that has Toolcrib installed."
            found += [_absent(key, entry, f"{error} {remedy}") for key, entry in here.items()]
            continue
        known = {(c.origin, c.module): c for c in serving if c.settings.python == python}
        packages = [
            _from_package(each, entries, known.get((each["distribution"], each["module"])))
            for each in installed
        ]
        # Of another environment, only the plugins that the operator named are taken.
        chosen = [package for package in packages if package.settings.python == python]
        for key, entry in here.items():
            if isinstance(key, Path):
                chosen.append(_from_file(key, entry))
            elif key not in (names := [package.name for package in packages]) and entry.enabled:
                hint = did_you_mean(key, names) or " Install it with pip."
                chosen.append(_absent(key, entry, f"No installed plugin has this name.{hint}"))
        for candidate in chosen:
            candidate.environment = environment
        found += chosen
    for candidate in found:
        if not candidate.settings.enabled:
            candidate.error = "It is switched off. Remove `enabled: false` to use it."
        trace(candidate, f"found by {candidate.environment.python}")
    return sorted(found, key=lambda candidate: candidate.precedence)


async def _scan(chosen: str, children: Children, timeout: float) -> tuple[Environment, Any]:
    python = chosen or sys.executable
    if Path(python).is_dir():
        python = str(Path(python, "bin", "python"))
    output: list[str] = []
    if not shutil.which(python):
        raise PluginError(f"There is no Python at {python}.")
    child = children.spawn([python, "-P", scan.__file__], base_environment(python), output.append)
    await asyncio.wait([child.exited], timeout=timeout)
    child.kill("took too long")
    failure = PluginError(f"{python} could not list its plugins: {''.join(output)[-2000:]}")
    if await child.exited:
        raise failure
    try:
        report = json.loads("".join(output).rpartition("\n")[2])
    except ValueError:
        raise failure from None
    if not report["has_sdk"]:
        raise PluginError(f"{python} cannot import toolcrib_worker.")
    places = (report[key] for key in ("prefixes", "search_path", "editables", "runtime_files"))
    return Environment(python, *places), report["plugins"]


def _absent(key: str | Path, settings: PluginSettings, error: str) -> Candidate:
    name = key.stem if isinstance(key, Path) else key
    return Candidate(name=name, origin=settings.path or "settings", settings=settings, error=error)


def _from_package(
    entry: dict[str, Any], by_name: dict[str | Path, PluginSettings], serving: Candidate | None
) -> Candidate:
    candidate = Candidate(
        name=entry["name"],
        origin=entry["distribution"],
        settings=PluginSettings(name=entry["name"]),
        version=entry["version"],
        module=entry["module"],
        folder=next(iter(entry["folders"]), ""),
    )
    files = (Path(folder, MANIFEST_FILE) for folder in entry["folders"])
    try:
        if not entry["folders"]:
            raise PluginError(
                f'Its entry point names "{candidate.module}", which is not an installed package. '
                "Name the package that holds the manifest, and install the plugin again."
            )
        if (file := next((file for file in files if file.is_file()), None)) is None:
            raise PluginError(
                f'It has no manifest. Put a {MANIFEST_FILE} in the package "{candidate.module}", '
                "and make sure that the build includes it."
            )
        candidate.folder = str(file.parent)
        manifest = read_manifest(file)
        candidate.name = manifest.name
        candidate.version = manifest.version or candidate.version
        candidate.namespaces = manifest.namespaces
        candidate.order = manifest.order
        candidate.network = manifest.network
        trace(
            candidate, f"{file} is accepted, with the namespaces {', '.join(manifest.namespaces)}"
        )
    except PluginError as error:
        if serving:
            return replace(serving, stale=str(error))
        candidate.error = str(error)
    candidate.settings = by_name.get(candidate.name, candidate.settings)
    return candidate


def _from_file(path: Path, settings: PluginSettings) -> Candidate:
    candidate = Candidate(name=path.stem, origin=str(path), settings=settings, path=str(path))
    if not path.is_file():
        candidate.error = "There is no such file. Give the path of a Python file."
    return candidate
