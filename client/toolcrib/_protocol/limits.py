"""Limits that are part of the protocol, so that every side agrees on them."""

from typing import Final

MIB: Final = 1024 * 1024

MAX_PAYLOAD_BYTES: Final = 16 * MIB
"""One call's arguments, one result, or one event."""

MAX_MESSAGE_BYTES: Final = 20 * MIB
"""One gRPC message. An oversized message ends its whole stream, so this leaves room above a
payload, and senders refuse a payload before gRPC would."""

MAX_BATCH_BYTES: Final = MIB
"""A long list is sent in parts of this size; a larger item travels alone."""

MAX_DEPTH: Final = 100
"""Nesting of arrays and objects in arguments and settings."""


def utf8_size(text: str) -> int:
    """The size of a text on the wire, without encoding it when it is ASCII."""
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def describe_size(size: int) -> str:
    """A size for a message: `16 MiB`, `16.2 MiB`, `300 bytes`."""
    for unit, name in ((MIB, "MiB"), (1024, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size} bytes"
