"""What a running tool reports, on standard error."""

import sys
import time
from typing import TYPE_CHECKING, Any, Self

from toolcrib._cli import output
from toolcrib._protocol.models import ToolEvent

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 1.0
"""How often progress is written where it cannot be redrawn, such as in a log."""


class Activity:
    """A bar that is redrawn on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty()
        self._bar: Progress | None = None
        self._next_line_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._remove_bar()

    def show(self, event: ToolEvent) -> None:
        data = event.data if isinstance(event.data, dict) else {}
        message = output.one_line(str(data.get("message") or ""))
        if event.kind == "progress":
            self._progress(_number(data.get("progress")) or 0, _number(data.get("total")), message)
        elif event.kind == "log":
            self._line(f"{output.cell(data.get('level'))}: {message}")
        elif event.kind == "artifact":
            name, mime_type = output.cell(data.get("name")), output.cell(data.get("mime_type"))
            self._line(f"artifact: {name} ({mime_type})")
        else:
            self._line(message)

    def make_room(self) -> None:
        """Give the terminal up to data, which a redrawn bar would overwrite."""
        if self._redraws and sys.stdout.isatty():
            self._remove_bar()
            self._redraws = False

    def _line(self, text: str) -> None:
        if self._bar is None:
            output.note(text)
        else:
            self._bar.console.out(text, highlight=False)

    def _progress(self, done: float, total: float | None, message: str) -> None:
        count = f"{done:.12g}" if total is None else f"{done:.12g}/{total:.12g}"
        label = f"{count} {message}".rstrip()
        if self._redraws:
            bar = self._bar or self._start_bar()
            bar.update(bar.task_ids[0], completed=done, total=total, description=label)
        elif done == total or time.monotonic() >= self._next_line_at:
            self._next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES
            output.note(label)

    def _start_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bar.add_task("", total=None)
        self._bar.start()
        return self._bar

    def _remove_bar(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None
