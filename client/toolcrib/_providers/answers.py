"""A result as a model reads it: text of bounded length, and the files that it can take."""

import base64
import contextlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Final

from toolcrib._formats import json_text
from toolcrib._formats.excerpts import excerpt, few_notes
from toolcrib._formats.suggest import quote
from toolcrib._formats.text import detect_encoding
from toolcrib._protocol.limits import describe_size
from toolcrib._protocol.models import Content, ToolResult
from toolcrib._providers.images import longest_side

_MAX_MEDIA_BYTES = 3_750_000
"""For one result. As base64 it is 5 MB, the most that Anthropic takes of one image."""
_MAX_MEDIA_FILES = 20
_MAX_IMAGE_SIDE = 8000
"""Pixels. Anthropic fails a request that has a larger image."""

IMAGES: Final = ("image/png", "image/jpeg", "image/webp", "image/gif")
PDF: Final = "application/pdf"
SOUNDS: Final = ("audio/wav", "audio/mpeg")
MEDIA: Final = {"image": IMAGES, "pdf": (PDF,), "audio": SOUNDS}

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"RIFF....WEBP",
    "image/gif": rb"GIF8[79]a",
    "application/pdf": rb"%PDF-",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}


@dataclass(frozen=True)
class Attachment:
    mime_type: str
    name: str
    data: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


@dataclass(frozen=True)
class Answer:
    text: str
    """Never blank, which Anthropic would refuse."""
    attachments: list[Attachment]
    failed: bool


def answer(result: ToolResult, max_chars: int, mime_types: Collection[str]) -> Answer:
    """`mime_types` are those that the model can be given."""
    needless = result.data_json == "null" and (result.content or not result.success)
    data_json, texts = "" if needless else result.data_json, [_failure(result)]
    notes = [f"Warning: {warning}" for warning in result.warnings]
    attachments: list[Attachment] = []
    room = _MAX_MEDIA_BYTES
    for content in result.content:
        # Going by the bytes, since a provider fails the whole request over a wrong label.
        mime_type = _sniffed(content.data)
        if not mime_type and (text := _as_text(content)) is not None:
            repeats = text in (data_json, result.error) or _is_string(data_json, text)
            texts.append("" if repeats else text)
        elif mime_type not in mime_types:
            notes.append(_left_out(content, "you cannot be given its format"))
        elif longest_side(content.data, mime_type) > _MAX_IMAGE_SIDE:
            notes.append(_left_out(content, f"a side is longer than {_MAX_IMAGE_SIDE:,} pixels"))
        elif len(content.data) > room or len(attachments) == _MAX_MEDIA_FILES:
            notes.append(_left_out(content, "it is past the limit for one result"))
        else:
            room -= len(content.data)
            name = content.name or f"result.{mime_type.partition('/')[2]}"
            attachments.append(Attachment(mime_type, name, content.data))
    shown = excerpt(data_json, texts, max_chars, twice=False)
    body = "\n\n".join(filter(None, [shown.texts[0], shown.data_text, *shown.texts[1:]]))
    lines = [body, *(f"[{note}]" for note in [shown.note, *few_notes(notes)] if note)]
    if result.outcome_unknown:
        lines.append("[It may or may not have run. Check before you repeat it.]")
    elif result.retryable:
        lines.append("[The same call is safe to make again.]")
    text = "\n".join(line for line in lines if line.strip())
    nothing = "The result is attached." if attachments else "Done. The tool returned nothing."
    return Answer(text or nothing, attachments, not result.success)


def _failure(result: ToolResult) -> str:
    return "" if result.success else f"Error ({result.error_code}): {result.error}"


def _is_string(data_json: str, text: str) -> bool:
    return data_json.startswith('"') and json_text.loads(data_json) == text


def _sniffed(data: bytes) -> str:
    found = (kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next(found, "")


def _as_text(content: Content) -> str | None:
    if content.kind == "text":
        return content.text
    if content.kind == "link":
        return " ".join(filter(None, ("Link:", content.name, f"<{content.uri}>", content.text)))
    if content.kind == "file" and (found := detect_encoding(content.data)):
        guess = f" (read as {found.name}, which is a guess)" if found.guessed else ""
        with contextlib.suppress(UnicodeError):
            return f"File {quote(content.name)}{guess}:\n{found.decode(content.data)}"
    return None


def _left_out(content: Content, why: str) -> str:
    facts = (content.name and quote(content.name), content.mime_type[:100], content.uri[:200])
    about = ", ".join(filter(None, (*facts, describe_size(len(content.data)))))
    return f"The result's {content.kind} ({about}) is left out: {why}."
