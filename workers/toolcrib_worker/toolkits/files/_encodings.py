"""Whether a file is text, and in which encoding."""

import codecs
import re
from dataclasses import dataclass
from typing import BinaryIO

from toolcrib_worker.toolkits.files._errors import quoted

_SAMPLE_BYTES = 32 * 1024
_CHECKED_BYTES = 16 * 1024 * 1024

# For Western text with few accents, chardet names almost any code page, with little confidence.
# It is as unsure of other scripts among much ASCII, yet right; their words are runs of high bytes.
_MIN_CONFIDENCE = 0.15
_OTHER_SCRIPT = re.compile(rb"[\xa1-\xff]{4}")
_COMMONEST = "cp1252"

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape", "utf-7"}
_CONTROLS = re.compile(rb"[\x01-\x06\x0e-\x19]")


@dataclass(frozen=True)
class Encoding:
    name: str
    mark: bytes = b""
    """The byte-order mark that the file starts with."""
    guessed: bool = False


def codec_named(name: str) -> str:
    """Python's own name for an encoding. Raises `ValueError` if there is none."""
    try:
        "a".encode(name)  # Refuses codecs that are not for text, such as zlib.
        if (known := codecs.lookup(name).name) not in _NOT_FOR_FILES:
            return known
    except (LookupError, ValueError):
        pass
    raise ValueError(f"{quoted(name)} is not a known encoding; try utf-8, utf-16 or cp1252")


def for_writing(codec: str) -> Encoding:
    """The names that leave the byte order open, and `utf-8-sig`, ask for a mark."""
    exact = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(codec)
    return Encoding(exact, "\ufeff".encode(exact)) if exact else Encoding(codec)


def detect(file: BinaryIO, *, stated: str | None, legacy: str | None) -> Encoding | None:
    """The file's encoding, or None if it is not text."""
    file.seek(0)
    head = file.read(_SAMPLE_BYTES)
    for name in _MARKED:
        mark = "\ufeff".encode(name)
        if head.startswith(mark) and (not stated or name.startswith(stated.removesuffix("-sig"))):
            return Encoding(name, mark)
    if stated:
        return Encoding(for_writing(stated).name)
    if b"\0" in head:
        wide, _ = _ask_chardet(head)
        return Encoding(wide, guessed=True) if wide.startswith(("utf-16", "utf-32")) else None
    if head.isascii() and b"\x1b$" in head and (shifted := _ask_chardet(head)[0]) != "":
        return Encoding(shifted if shifted.startswith("iso2022") else "utf-8")
    sample = _not_utf8(file)
    if sample is None:
        return Encoding("utf-8")
    if head.startswith(b"%PDF-") or len(_CONTROLS.findall(head)) > len(head) // 100:
        return None
    if legacy:
        return Encoding(for_writing(legacy).name)
    name, confidence = _ask_chardet(sample)
    trusted = name and (confidence >= _MIN_CONFIDENCE or _OTHER_SCRIPT.search(sample))
    return Encoding(name if trusted else _COMMONEST, guessed=True)


def _not_utf8(file: BinaryIO) -> bytes | None:
    """The first stretch that shows that the file is not UTF-8. It may follow much plain ASCII."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    sound = 0
    file.seek(0)
    while file.tell() < _CHECKED_BYTES and (block := file.read(_SAMPLE_BYTES)):
        text = decoder.decode(block, final=len(block) < _SAMPLE_BYTES)
        if text.isascii():
            continue
        valid = text.encode(errors="ignore").decode()
        sound += len(valid) - len(valid.encode("ascii", errors="ignore"))
        # Other encodings form UTF-8 sequences by chance, but fewer than they break. So a stray
        # byte, or a last character that was cut off, does not garble the rest of a UTF-8 file.
        if len(text) - len(valid) > sound:
            return block + file.read(_SAMPLE_BYTES)
    return None


def _ask_chardet(sample: bytes) -> tuple[str, float]:
    import chardet  # Its models are loaded only in a worker that meets such a file.

    verdict = chardet.detect(sample, prefer_superset=True, compat_names=False)
    try:
        return codec_named(verdict["encoding"] or ""), verdict["confidence"]
    except ValueError:
        return "", 0.0
