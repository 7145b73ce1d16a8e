"""The folders in which configurations keep files from one worker to the next: ROOT/PLUGIN/NAME.

Several hosts may share them. Each locks one byte of a file for every home that its workers use, so
that none deletes a folder from under another's worker.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from toolcrib._protocol.errors import StartupError
from toolcrib_worker._sdk.errors import PluginError

log = logging.getLogger(__name__)

_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)
_LOCK_FILE, _TRASH = ".lock", ".trash"


class Homes:
    def __init__(self, root: str) -> None:
        """Raises `StartupError`."""
        self._root = Path(root).resolve()
        self._users = Counter[str]()
        """Of this host's workers, by home. A process's own locks do not exclude each other."""
        try:
            for folder in (self._root.parent, self._root, self._root / _TRASH):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            self._locks = os.open(self._root / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StartupError(
                f"Cannot keep configurations' homes in {self._root}: {error.strerror}. Set "
                "TOOLCRIB_DATA_DIR to a folder that this user may write to, and that lasts."
            ) from None
        for left in (self._root / _TRASH).iterdir():  # By a host that was killed.
            shutil.rmtree(left, ignore_errors=True)

    def folder_of(self, plugin: str) -> Path:
        """Holds all the homes of one plugin's configurations."""
        folder = self._root / quote(plugin, safe="").replace(".", "%2E")
        folder.mkdir(0o700, exist_ok=True)
        return folder

    def names(self) -> list[str]:
        return [home.name for home in self._all()]

    @contextlib.contextmanager
    def using(self, plugin: str, name: str) -> Iterator[Path]:
        """Make a home if there is none. One that is left empty goes again."""
        if not _NAME.fullmatch(name):
            raise PluginError("The gateway gave no valid name for its home. Upgrade it.")
        home = self.folder_of(plugin) / name
        self._lock(name, fcntl.LOCK_SH)  # Another host excludes it only for a rename.
        self._users[name] += 1
        try:
            home.mkdir(0o700, exist_ok=True)
            if home.is_symlink():  # The sandbox would grant whatever it leads to.
                raise PluginError(f"Its home, {home}, is a link. Put a folder in its place.")
            yield home
        finally:
            self._users[name] -= 1
            if not self._users[name]:
                del self._users[name]
            with contextlib.suppress(OSError), self._unused(name):
                home.rmdir()

    async def remove(self, names: Iterable[str]) -> None:
        """One that a worker uses stays, and is reported again when that worker exits."""
        unwanted = set(names)
        trash = tempfile.TemporaryDirectory(dir=self._root / _TRASH, ignore_cleanup_errors=True)
        for at, home in enumerate([home for home in self._all() if home.name in unwanted]):
            try:
                with self._unused(home.name):
                    home.rename(Path(trash.name, str(at)))
            except (BlockingIOError, FileNotFoundError):
                pass
            except OSError as error:
                log.warning("Cannot remove the home %s: %s", home, error.strerror)
        await asyncio.to_thread(trash.cleanup)

    def _all(self) -> Iterator[Path]:
        return (home for home in self._root.glob("[!.]*/*") if _NAME.fullmatch(home.name))

    @contextlib.contextmanager
    def _unused(self, name: str) -> Iterator[None]:
        """Keep other hosts' workers out. Raises `BlockingIOError` if any worker uses the home."""
        if self._users[name]:
            raise BlockingIOError
        try:
            self._lock(name, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            self._lock(name, fcntl.LOCK_UN)

    def _lock(self, name: str, operation: int) -> None:
        byte = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        fcntl.lockf(self._locks, operation, 1, byte)
