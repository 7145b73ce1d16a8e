"""What a container's health check looks at, since a host listens on no port."""

import logging
from pathlib import Path

from toolcrib._protocol.errors import StartupError

log = logging.getLogger(__name__)


class ReadyFile:
    """An empty file that exists while some gateway has the host attached. No path, no file."""

    def __init__(self, path: str) -> None:
        self._path = Path(path) if path else None
        self._links: set[object] = set()

    def clear(self) -> None:
        """Remove one that a killed host left, and prove the path usable. Raises `StartupError`."""
        if (path := self._path) is None:
            return
        try:
            if path.exists() and (not path.is_file() or path.stat().st_size):
                raise StartupError(f"--ready-file {path} is something else. Name a new file.")
            path.touch()
            path.unlink()
        except OSError as error:
            raise StartupError(
                f"--ready-file {path}: {error.strerror}. Name a file in a writable folder."
            ) from None

    def attached(self, link: object) -> None:
        self._links.add(link)
        self._update()

    def detached(self, link: object) -> None:
        if link in self._links:
            self._links.remove(link)
            self._update()

    def _update(self) -> None:
        if self._path is None:
            return
        try:
            if self._links:
                self._path.touch()
            else:
                self._path.unlink(missing_ok=True)
        except OSError as error:  # A full disk is no reason to drop a gateway's calls.
            log.warning("Cannot update %s: %s", self._path, error.strerror)
