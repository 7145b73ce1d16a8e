"""The code that a command needs beside the files that it names: interpreters, and libraries.

It errs towards too little. What is found here is readable without anybody having named it, so it is
only ever what holds code: never a project's or a home folder as a whole.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

_IN_AN_INSTALLATION = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg")
_FOR_TLS = ("ssl/cert.pem", "ssl/cacert.pem", "ssl/openssl.cnf")
_INSTALLATION_MARKS = ("pyvenv.cfg", "lib/node_modules", "lib/python3*")
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")
_CODE_FOLDERS = ("build", "dist", "lib", "src")
_COMPANIONS = {"uv": ("python3", "python"), "uvx": ("uv",)}
"""Programs that a program looks for on the PATH."""

_MAX_FILES = 32


def find_program(name: str, search_path: str) -> Path | None:
    found = shutil.which(name, path=search_path)
    return Path(found) if found and found.startswith("/") else None


def code_for(word: Path, search_path: str) -> Iterator[Path]:
    """What it takes to run a program or a script, following its links and its interpreters."""
    pending, seen = [word], set[Path]()
    while pending and len(seen) < _MAX_FILES:
        if (file := pending.pop()) in seen:
            continue
        seen.add(file)
        with contextlib.suppress(OSError, ValueError):
            if not file.is_file():
                continue
            yield file
            yield from _installation_of(file)
            if file.is_symlink():
                pending.append(Path(os.path.normpath(file.parent.resolve() / file.readlink())))
            else:
                yield from _code_beside(file)
            names = [*_interpreters_of(file), *_COMPANIONS.get(file.name, ())]
            beside = os.pathsep.join([search_path, str(file.parent)])
            pending += filter(None, (find_program(name, beside) for name in names))


def _installation_of(file: Path) -> Iterator[Path]:
    prefix = file.parent.parent
    if file.parent.name == "bin" and any(any(prefix.glob(mark)) for mark in _INSTALLATION_MARKS):
        yield from (prefix / name for name in (*_IN_AN_INSTALLATION, *_FOR_TLS))
    elif file.parent.name == "shims" and (prefix / "versions").is_dir():
        yield prefix  # That of pyenv, or of one of its like.


def _interpreters_of(file: Path) -> list[str]:
    if not os.access(file, os.X_OK):
        return []
    with file.open("rb") as opened:
        line = os.fsdecode(opened.readline(512))
    words = line[2:].split() if line.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[:1]


def _code_beside(script: Path) -> Iterator[Path]:
    folder = script.parent
    if script.suffix == ".py":
        yield from _unlinked(folder.glob("*.py"))
        yield from _unlinked(marker.parent for marker in folder.glob("*/__init__.py"))
    elif script.suffix in _JAVASCRIPT:
        yield from _unlinked(each for each in folder.iterdir() if each.suffix in _JAVASCRIPT)
        for above in script.parents:
            yield from _unlinked([above / "node_modules", above / "package.json"])
        if folder.name in _CODE_FOLDERS and folder.with_name("package.json").exists():
            yield folder


def _unlinked(paths: Iterable[Path]) -> Iterator[Path]:
    """A link could lead anywhere, and whoever can write to the folder could have made it."""
    return (path for path in paths if not path.is_symlink())
