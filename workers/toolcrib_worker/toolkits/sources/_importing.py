"""Gathering a source's tools, so that one bad operation costs only itself."""

import contextlib
from collections.abc import Iterator
from typing import Any

from toolcrib_worker import PluginError, SetupContext, Tool
from toolcrib_worker.toolkits.sources._names import Filter

MAX_REPORTED = 20


class Unimportable(Exception):
    """Why an operation cannot become a tool."""


class Import:
    def __init__(self, setup: SetupContext[Any]) -> None:
        self.filter = Filter(setup.config)
        self.tools: list[Tool] = []
        self._setup = setup
        self._skipped: list[str] = []

    @contextlib.contextmanager
    def operation(self, label: str) -> Iterator[None]:
        """If the block fails, the operation is skipped and reported."""
        try:
            yield
        except (Unimportable, PluginError) as error:
            self._skip(label, str(error))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            # A document can be malformed in more ways than any importer can name.
            self._skip(label, f"its description is malformed ({type(error).__name__}: {error})")

    def finish(self, *, completed_by: str = "", fixed: bool = True) -> None:
        """Offer the tools, and tell whoever configures what was left out. Raises `ConfigError`."""
        setup, unmatched = self._setup, self.filter.unmatched(fixed=fixed)
        setup.set_tools(self.tools, completed_by=completed_by)
        for line in self._skipped[:MAX_REPORTED]:
            setup.warn(line)
        for line in self._skipped[MAX_REPORTED:]:
            setup.logger.warning("%s", line)
        if (more := len(self._skipped) - MAX_REPORTED) > 0:
            setup.warn(f"Skipped {more:,} more. The gateway's log names them.")
        for pattern in unmatched[:MAX_REPORTED]:
            setup.warn(f'The pattern "{pattern}" matches no operation.')

    def _skip(self, label: str, reason: str) -> None:
        self._skipped.append(f"Skipped {label[:200]}: {reason[:500].removesuffix('.')}.")
