"""Bytes to text. Where the bytes do not settle their encoding, chardet's answer stands."""

import codecs
import contextlib
import io
import re
from dataclasses import dataclass
from typing import BinaryIO

from toolcrib._formats.suggest import quote
from toolcrib._protocol.limits import MIB

_BLOCK_BYTES = 32 * 1024
_SAMPLE_BYTES = 256 * 1024
_SCANNED_BYTES = 16 * MIB

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_ASKS_FOR_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape", "utf-7"}
_STRETCH = re.compile(rb".{1,64}[^\n]*\n?", re.DOTALL)
"""A line, or a few short ones."""
_NOT_PLAIN = re.compile(rb"\0|\x1b\$")
"""Binary data, UTF-16 and ISO-2022 have these, and can be valid UTF-8 all the same."""


@dataclass(frozen=True)
class TextEncoding:
    """How some bytes spell text."""

    name: str
    """Python's name for the codec."""
    mark: bytes = b""
    """The byte-order mark that comes before the text."""
    guessed: bool = False
    """Whether it may be wrong. Tell the reader so, and write only ASCII in it."""

    @staticmethod
    def named(name: str) -> "TextEncoding":
        """`utf-16`, `utf-32` and `utf-8-sig` come with a mark. Raises `ValueError`."""
        with contextlib.suppress(LookupError, ValueError):
            "a".encode(name)  # Refuses codecs that are not for text, such as zlib.
            codec = codecs.lookup(name).name
            if exact := _ASKS_FOR_MARK.get(codec):
                return TextEncoding(exact, "\ufeff".encode(exact))
            if codec not in _NOT_FOR_FILES:
                return TextEncoding(codec)
        raise ValueError(f"{quote(name)} is not a known encoding; try utf-8, utf-16 or cp1252")

    def decode(self, raw: bytes, *, final: bool = True) -> str:
        """The text, without its mark. Raises `UnicodeError`.

        Args:
            final: False if `raw` was cut short, perhaps inside a character.
        """
        return codecs.getincrementaldecoder(self.name)().decode(raw.removeprefix(self.mark), final)


def detect_encoding(source: bytes | BinaryIO, *, legacy: str | None = None) -> TextEncoding | None:
    """The encoding of some bytes, or of a file by its first 16 MiB. None if they are not text.

    Args:
        legacy: The encoding of text that is not Unicode, in place of a guess.
    """
    file, limit = (
        (io.BytesIO(source), len(source))
        if isinstance(source, bytes | bytearray)
        else (source, _SCANNED_BYTES)
    )
    file.seek(0)
    sample = file.read(_BLOCK_BYTES)
    for name in _MARKED:
        if sample.startswith(mark := "\ufeff".encode(name)):
            return TextEncoding(name, mark)
    if plain := not _NOT_PLAIN.search(sample):
        sample = _sample(file, limit)
    whole = not file.read(1)
    found = "utf-8" if plain and _is_utf8(sample, whole) else _ask_chardet(sample)
    if found is None:
        return None
    if found in ("ascii", "utf-8"):
        return TextEncoding("utf-8", guessed=sample.isascii() and not whole)
    if legacy and not found.startswith("utf"):
        return TextEncoding(TextEncoding.named(legacy).name)
    return TextEncoding(codecs.lookup(found).name, guessed=True)


def _sample(file: BinaryIO, limit: int) -> bytes:
    """The start, and then the stretches that go beyond ASCII: chardet scores only 16 KiB."""
    file.seek(0)
    sample = bytearray()
    while len(sample) < _SAMPLE_BYTES and file.tell() < limit:
        if not (block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES)):
            break
        if block.isascii():
            sample += b"" if sample else block[:64]
            continue
        for stretch in _STRETCH.findall(block):
            if not (sample and stretch.isascii()):
                sample += stretch
    return bytes(sample)


def _is_utf8(sample: bytes, whole: bool) -> bool:
    """chardet is not asked about UTF-8: it takes a coloured log, or "BMW", for binary data."""
    try:
        TextEncoding("utf-8").decode(sample, final=whole)
    except UnicodeError:
        return False
    return True


def _ask_chardet(sample: bytes) -> str | None:
    import chardet  # Its models are loaded only in a process that meets such a file.

    # Its "supersets" are not: it would read ISO-8859-2 as cp1250, which has other letters.
    return chardet.detect(sample, max_bytes=len(sample), compat_names=False, prefer_superset=False)[
        "encoding"
    ]
