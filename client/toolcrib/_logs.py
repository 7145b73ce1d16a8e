"""The log of a gateway or a worker host: one line a record, on standard error."""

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


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)-7s %(message)s", "%FT%TZ"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for ours in ("toolcrib_server", "toolcrib_worker"):
        logging.getLogger(ours).setLevel(logging.INFO)
