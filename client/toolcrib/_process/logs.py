"""The log of a gateway or a worker host: one line a record, on standard error."""

import json
import logging
import re
import time

_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


class _Formatter(logging.Formatter):
    converter = time.gmtime  # type: ignore[assignment]

    def formatMessage(self, record: logging.LogRecord) -> str:
        # Text from callers and plugins must not forge a line or steer a terminal.
        line = super().formatMessage(record)
        return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], line)


class _JsonFormatter(logging.Formatter):
    """A record's `fields`, given as `extra`, become keys of their own unless they are empty."""

    converter = time.gmtime  # type: ignore[assignment]

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": f"{self.formatTime(record, '%FT%T')}.{int(record.msecs):03}Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {name: value for name, value in getattr(record, "fields", {}).items() if value}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def start_logging(log_format: str = "text") -> None:
    handler = logging.StreamHandler()
    if log_format == "json":
        handler.setFormatter(_JsonFormatter())
        logging.captureWarnings(True)
    else:
        handler.setFormatter(_Formatter("%(asctime)s %(levelname)-7s %(message)s", "%FT%TZ"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for ours in ("toolcrib_server", "toolcrib_worker"):
        logging.getLogger(ours).setLevel(logging.INFO)
