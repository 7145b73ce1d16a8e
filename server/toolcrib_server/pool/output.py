"""What a worker prints: redacted, logged within a limit, and kept for when it dies."""

import logging
import time
from collections import deque

from toolcrib_server.access.redaction import Redactor

log = logging.getLogger(__name__)

_MAX_LINE_CHARS = 4000
_MAX_PENDING_CHARS = 64 * 1024
_KEPT_LINES = 200
_LINES_A_SECOND = 200
_TAIL_LINES = 12
_TAIL_CHARS = 1500


class Output:
    def __init__(self, label: str, redact: Redactor) -> None:
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._label = label
        self._redact = redact
        self._pending = ""
        self._second = 0
        self._logged = 0

    def add(self, text: str) -> None:
        # Whole lines only, since a secret may be split between two pieces.
        *lines, pending = (self._pending + text).split("\n")
        self._pending = pending[:_MAX_PENDING_CHARS]
        for line in lines:
            self._line(line[:_MAX_PENDING_CHARS])

    def flush(self) -> None:
        if self._pending:
            self.add("\n")

    def tail(self) -> str:
        return "\n".join(list(self.lines)[-_TAIL_LINES:])[-_TAIL_CHARS:].strip()

    def _line(self, line: str) -> None:
        line = self._redact(line.rstrip())
        if len(line) > _MAX_LINE_CHARS:
            line = line[:_MAX_LINE_CHARS] + " [cut]"
        self.lines.append(line)
        if (second := int(time.monotonic())) != self._second:
            self._second, self._logged = second, 0
        self._logged += 1
        if self._logged <= _LINES_A_SECOND:
            log.info("%s: %s", self._label, line)
        elif self._logged == _LINES_A_SECOND + 1:
            log.warning("%s prints too fast; the rest of this second is left out", self._label)
