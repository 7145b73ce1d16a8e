"""Listing the plugins that are installed in one Python environment, without importing them.

It runs as a script under that environment's interpreter, so it uses the standard library alone.
"""

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import re
import ssl
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ENTRY_POINT_GROUP = "toolcrib.plugins"

_LINKED_TO_LIBRARIES = ("_bz2", "_ctypes", "_decimal", "_lzma", "_sqlite3", "_uuid", "pyexpat")


def _folders(module: str) -> list[str]:
    """The package folders of a module, innermost first."""
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)  # Only a dotted name would import its parents.
    except (ImportError, ValueError):
        return []
    folders = []
    for location in (spec.submodule_search_locations or ()) if spec else ():
        for depth in range(len(rest), -1, -1):
            folders.append(Path(location, *rest[:depth]))
    return [str(folder) for folder in folders if folder.is_dir()]


def _editable_code() -> Iterator[str]:
    """Where editable installs keep their code, which an import hook may hide from `sys.path`."""
    for distribution in importlib.metadata.distributions():
        if '"editable"' not in (distribution.read_text("direct_url.json") or ""):
            continue
        names = {entry.value.partition(":")[0].split(".")[0] for entry in distribution.entry_points}
        names.update((distribution.read_text("top_level.txt") or "").split())
        for name in names | {distribution.name.replace("-", "_")}:
            with contextlib.suppress(ImportError, ValueError):
                if "." not in name and (spec := importlib.util.find_spec(name)):
                    yield from spec.submodule_search_locations or filter(None, [spec.origin])
                    if spec.submodule_search_locations and spec.origin:
                        # Setuptools' strict mode installs a tree of links to the real files.
                        yield str(Path(spec.origin).resolve().parent)


def _runtime_files() -> Iterator[str]:
    """What the standard library reads from wherever this interpreter was built to look."""
    yield from (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep)
    authorities = ssl.get_default_verify_paths()
    yield from (authorities.openssl_cafile, authorities.openssl_capath)
    for module in _LINKED_TO_LIBRARIES:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    with contextlib.suppress(FileNotFoundError):  # Only Linux has it, and only Linux needs it.
        mapped = os.fsdecode(Path("/proc/self/maps").read_bytes())
        yield from re.findall(r" (/.*\.so[.\d]*)$", mapped, re.MULTILINE)


def _scan() -> dict[str, Any]:
    plugins = [
        {
            "name": entry.name,
            "module": (module := entry.value.partition(":")[0].strip()),
            "distribution": entry.dist.name if entry.dist else "",
            "version": entry.dist.version if entry.dist else "",
            "folders": _folders(module),
        }
        for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    ]
    return {
        "plugins": plugins,
        "prefixes": [sys.prefix, sys.base_prefix, sys.base_exec_prefix],
        "search_path": [entry for entry in sys.path if entry],
        "editables": list(_editable_code()),
        "runtime_files": sorted(set(filter(None, _runtime_files()))),
        "has_sdk": bool(_folders("toolcrib_worker")),
    }


if __name__ == "__main__":
    # On a line of its own: a .pth file or sitecustomize may have printed before it.
    sys.stdout.write("\n" + json.dumps(_scan()))
