"""An image's size in pixels, read from its header."""

import contextlib
import struct

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def longest_side(data: bytes, mime_type: str) -> int:
    """Zero if it is no image, or its header cannot be read."""
    with contextlib.suppress(struct.error, IndexError):
        match mime_type:
            case "image/png":
                return int(max(struct.unpack_from(">II", data, 16))) * (data[12:16] == b"IHDR")
            case "image/gif":
                return int(max(struct.unpack_from("<HH", data, 6)))
            case "image/jpeg":
                return _jpeg(data)
            case "image/webp":
                return _webp(data)
    return 0


def _jpeg(data: bytes) -> int:
    at = 2
    while data[at] == 0xFF:
        if data[at + 1] in _JPEG_FRAMES:
            return int(max(struct.unpack_from(">HH", data, at + 5)))
        is_padding = data[at + 1] == 0xFF
        at += 1 if is_padding else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return 0


def _webp(data: bytes) -> int:
    match data[12:16]:
        case b"VP8 ":
            return int(max(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26)))
        case b"VP8L":
            bits: int = struct.unpack_from("<I", data, 21)[0]
            return max(bits & 0x3FFF, bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            return max(int.from_bytes(data[at : at + 3], "little") for at in (24, 27)) + 1
    return 0
