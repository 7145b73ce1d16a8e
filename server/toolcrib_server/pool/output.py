"""What a worker prints: redacted, logged within a limit, and kept for when it dies."""

import logging
import re
import time
from collections import deque

from toolcrib_server.identity.redaction import Redactor

log = logging.getLogger(__name__)

_CALL_TAG = re.compile(r"\[call ([A-Za-z0-9_-]{1,64})\] ")
_MAX_LINE_CHARS = 4000
_MAX_PENDING_CHARS = 64 * 1024
_KEPT_LINES = 200
_LINES_A_SECOND = 200
_TAIL_LINES = 30
_TAIL_CHARS = 3000
"""Room for the stack of a segfault, which names the guilty line first."""


class Output:
    def __init__(self, label: str, redact: Redactor, worker_id: str = "") -> None:
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._label = label
        self._worker_id = worker_id
        self._redact = redact
        self._pending = ""
        self._second = 0
        self._printed = 0

    def add(self, text: str) -> None:
        # Whole lines only, since a secret may be split between two pieces.
        *lines, pending = (self._pending + text).split("\n")
        self._pending = pending[:_MAX_PENDING_CHARS]
        if (second := int(time.monotonic())) != self._second:
            self._second, self._printed = second, 0
        room = max(0, _LINES_A_SECOND - self._printed)
        for line in map(self._keep, lines[:room]):
            tag = _CALL_TAG.match(line)
            fields = {"worker_id": self._worker_id, "call_id": tag and tag[1]}
            log.info("%s: %s", self._label, line, extra={"fields": fields})
        if self._printed <= _LINES_A_SECOND < self._printed + len(lines):
            log.warning("%s prints too fast; the rest of this second is left out", self._label)
        self._printed += len(lines)
        # Lines that are neither logged nor kept are not looked at, or a flood would stall calls.
        for line in lines[room:][-_KEPT_LINES:]:
            self._keep(line)

    def flush(self) -> None:
        if self._pending:
            self.add("\n")

    def tail(self) -> str:
        return "\n".join(list(self.lines)[-_TAIL_LINES:])[-_TAIL_CHARS:].strip()

    def _keep(self, line: str) -> str:
        line = self._redact(line[:_MAX_PENDING_CHARS].rstrip())
        if len(line) > _MAX_LINE_CHARS:
            line = line[:_MAX_LINE_CHARS] + " [cut]"
        self.lines.append(line)
        return line
