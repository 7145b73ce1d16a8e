"""Following a path without leaving the root.

The system is only ever given one name, inside a folder that is already open, and is told not to
follow a link. Links and `..` are followed here. So there is no moment between a check and a use in
which a swapped link could redirect the call: the open fails instead.
"""

import errno
import json
import os
import re
import stat
import unicodedata
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.files._errors import explained, invalid, quoted, shown, system_error
from toolcrib_worker.toolkits.files._glob import Glob
from toolcrib_worker.toolkits.files._secrets import Secrets, refusal

MAX_DEPTH = 64
MAX_NAMES = 500_000
"""In one folder."""
_MAX_LINKS = 40
_ELSEWHERE = re.compile(r"~[\w.-]*[/\\]|~$|\$\{?[A-Z_]+\}?/|%\w+%[/\\]|[A-Za-z]:[/\\]|file://")
"""How a path starts that only a shell, or another system, would understand."""
_HAS_LOOK_ALIKES = re.compile(r"""[ '"-]|\.\.\.""")
_PLAIN = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----", "\u200b\u200e\u200f\ufeff"
)
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")

# Opening a FIFO would otherwise wait for its other end.
_CAREFULLY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


@dataclass(frozen=True)
class Place:
    """A name in an open folder. The name is `.` for the folder itself."""

    folder: int
    name: str
    parts: tuple[str, ...]
    """The way here from the root, free of links."""
    secrets: Secrets

    def child(self, folder: int, name: str) -> "Place":
        """A name in this folder, which is open as `folder`."""
        return Place(folder, name, (*self.parts, name), self.secrets)

    def is_secret(self, status: os.stat_result) -> bool:
        return self.secrets.hides(self.folder, self.parts, status)

    @property
    def path(self) -> str:
        return shown("/".join(self.parts)) or "."

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)

    @contextmanager
    def open_folder(self) -> Iterator[int]:
        descriptor = _open_folder(self.folder, self.name)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def open_file(self, flags: int = os.O_RDONLY) -> Iterator[BinaryIO]:
        # Before, since merely opening a device can act on it; after, in case it was swapped.
        self.require_file(self.status())
        descriptor = os.open(self.name, flags | _CAREFULLY, dir_fd=self.folder)
        try:
            self.require_file(os.fstat(descriptor))
            mode = "r+b" if flags & os.O_RDWR else "rb"
            with open(descriptor, mode, closefd=False) as file:
                yield file  # type: ignore[misc]
        finally:
            os.close(descriptor)

    def require_file(self, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            raise system_error(errno.EISDIR)
        if stat.S_ISLNK(status.st_mode):
            raise system_error(errno.ELOOP)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{quoted(self.path)} is a pipe, socket or device. Name a file.")


class Root:
    def __init__(
        self, path: Path, unhide: Iterable[str] = (), skip_folders: Collection[str] = ()
    ) -> None:
        self._path = path
        self._unhide = [Glob(pattern, recursive=True) for pattern in unhide]
        self._skip_folders = skip_folders
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        self._spellings = [_names(str(path)), _names(str(path.resolve()))]

    def close(self) -> None:
        os.close(self._descriptor)

    @contextmanager
    def find(
        self, path: str, *, follow: bool = True, make: bool = False, loosely: bool = False
    ) -> Iterator[Place]:
        """Where a path leads. Its last name need not exist, and cannot be a secret file.

        Args:
            follow: Whether to follow a link that is the last name.
            make: Whether to make missing folders on the way.
            loosely: Whether a name that is missing stands for the one that looks just like it.
        """
        if "\0" in path:
            raise invalid("A path cannot hold a NUL character.")
        self._require_same_folder()
        secrets = Secrets(self._descriptor, self._unhide, self._skip_folders)
        trail: list[tuple[str, int]] = []
        try:
            with explained(path):
                name = self._travel(path, trail, secrets, follow, make, loosely)
                parts = [step for step, _ in trail] + ([] if name == "." else [name])
                yield Place(
                    trail[-1][1] if trail else self._descriptor, name, tuple(parts), secrets
                )
        finally:
            _leave(trail, len(trail))

    def _require_same_folder(self) -> None:
        """Otherwise reads would be stale, and writes would go where nobody looks."""
        with suppress(OSError):
            if os.path.samestat(self._path.stat(), os.fstat(self._descriptor)):
                return
        raise ToolError("The root was moved or replaced. An admin must restart this worker.")

    def _travel(
        self,
        path: str,
        trail: list[tuple[str, int]],
        secrets: Secrets,
        follow: bool,
        make: bool,
        loosely: bool,
    ) -> str:
        """Open each folder on the way onto `trail`, and return the last name."""
        ahead = deque(self._below_root(path, path))
        links = 0
        while ahead:
            name = ahead.popleft()
            if name == "..":
                if not trail:
                    raise _outside(path)
                _leave(trail, 1)  # The system's `..` leads elsewhere once a folder is moved.
                continue
            folder = trail[-1][1] if trail else self._descriptor
            name, status = _look_up(folder, name)
            above = [step for step, _ in trail]
            if not (trail or links or (status and loosely)) and _ELSEWHERE.match(path):
                raise self._elsewhere(path)
            if status is None:
                alike = [
                    (other, found)
                    for other, found in _look_alikes(folder, name)
                    if not secrets.hides(folder, [*above, other], found)
                ]
                if alike and not (loosely and len(alike) == 1):
                    raise _ambiguous(name, [other for other, _ in alike])
                name, status = alike[0] if alike else (name, None)
            parts = [*above, name]
            if not ahead and secrets.hides(folder, parts, status):
                raise refusal(path)
            if status and stat.S_ISLNK(status.st_mode) and (ahead or follow):
                if (links := links + 1) > _MAX_LINKS:
                    raise system_error(errno.ELOOP)
                target = os.readlink(name, dir_fd=folder)
                ahead.extendleft(reversed(self._below_root(target, path)))
                _leave(trail, len(trail) if target.startswith("/") else 0)
                continue
            making = make and status is None and ".." not in ahead
            if len(trail) + (len(ahead) if making else 0) >= MAX_DEPTH:
                raise invalid(f"{quoted(path)} is more than {MAX_DEPTH} levels deep.")
            if not ahead:
                return name
            if making:
                if secrets.hides_path([*parts, *ahead]):
                    raise refusal(path)
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            trail.append((name, _open_folder(folder, name)))
        return "."

    def _elsewhere(self, path: str) -> ToolError:
        return invalid(
            f"{quoted(path)} is not in the root, {self._path}, and nothing in a path is expanded. "
            'Give one that is relative to the root, such as "notes/a.txt".'
        )

    def _below_root(self, target: str, path: str) -> list[str]:
        """A path's names. An absolute one must start with the root's, which are taken off."""
        names = _names(target)
        if not target.startswith("/"):
            return names
        for spelling in self._spellings:
            if names[: len(spelling)] == spelling:
                return names[len(spelling) :]
        raise _outside(path)


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _look_up(folder: int, name: str) -> tuple[str, os.stat_result | None]:
    """Find a name as it is typed, as macOS or Linux spell its accents, or as `shown` gave it."""
    accents = (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    raw = _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), name)
    for spelling in dict.fromkeys((name, *accents, raw)):
        try:
            return spelling, os.stat(spelling, dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if spelling == name and error.errno != errno.ENOENT:
                raise
    return name, None


def _look_alikes(folder: int, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """Names that anybody would type as this one: with other spaces, quotes or dashes."""
    if name.isascii() and not _HAS_LOOK_ALIKES.search(name):
        return
    wanted = _as_typed(name)
    with os.scandir(folder) as entries:
        for entry in islice(entries, MAX_NAMES):
            if not (entry.name.isascii() and name.isascii()) and _as_typed(entry.name) == wanted:
                yield entry.name, entry.stat(follow_symlinks=False)


def _as_typed(name: str) -> str:
    return unicodedata.normalize("NFKC", name).translate(_PLAIN)


def _ambiguous(name: str, others: list[str]) -> ToolError:
    exact = ", ".join(json.dumps(shown(other)) for other in sorted(others)[:10])
    return invalid(
        f"Nothing is called exactly {quoted(name)}. Give one that looks like it: {exact}."
    )


def _open_folder(folder: int, name: str) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | _CAREFULLY, dir_fd=folder)


def _leave(trail: list[tuple[str, int]], count: int) -> None:
    for _ in range(count):
        os.close(trail.pop()[1])


def _outside(path: str) -> ToolError:
    return ToolError(
        f"{quoted(path)} leads outside the root, by itself or through a link. Give a path "
        'relative to the root, such as "notes/a.txt", or "." for the root.',
        code="DENIED",
    )
