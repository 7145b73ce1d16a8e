"""A result as a model reads it: text of bounded length, and the files that it can take."""

import base64
import contextlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Final

from toolcrib._formats import json_text
from toolcrib._formats.suggest import quote
from toolcrib._formats.text import detect_encoding
from toolcrib._protocol.limits import describe_size
from toolcrib._protocol.models import Content, ToolResult

MAX_RESULT_CHARS: Final = 50_000

_MAX_MEDIA_BYTES = 3_750_000
"""For one result. As base64 it is 5 MB, the most that Anthropic takes of one image."""
_MAX_MEDIA_FILES = 20
_MAX_NOTES = 10
_LONGEST_NOTE = 500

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
_IN_NUMBER = "0123456789+-.eE"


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
    data = _data(result)
    texts = [_failure(result), data]
    notes = [f"Warning: {warning}" for warning in result.warnings]
    attachments: list[Attachment] = []
    room = _MAX_MEDIA_BYTES
    for content in result.content:
        # Going by the bytes, since a provider fails the whole request over a wrong label.
        mime_type = _sniffed(content.data)
        if not mime_type and (text := _as_text(content)) is not None:
            texts.append("" if text in (data, result.error) else text)
        elif mime_type not in mime_types:
            notes.append(_left_out(content, "you cannot be given its format"))
        elif len(content.data) > room or len(attachments) == _MAX_MEDIA_FILES:
            notes.append(_left_out(content, "it is past the limit for one result"))
        else:
            room -= len(content.data)
            name = content.name or f"result.{mime_type.partition('/')[2]}"
            attachments.append(Attachment(mime_type, name, content.data))
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more such notes are left out."]
    body = _capped("\n\n".join(filter(None, texts)), max_chars)
    lines = [body, *(f"[{note[:_LONGEST_NOTE]}]" for note in notes)]
    if result.outcome_unknown:
        lines.append("[It may or may not have run. Check before you repeat it.]")
    elif result.retryable:
        lines.append("[The same call is safe to make again.]")
    text = "\n".join(line for line in lines if line.strip())
    nothing = "The result is attached." if attachments else "Done. The tool returned nothing."
    return Answer(text or nothing, attachments, not result.success)


def _failure(result: ToolResult) -> str:
    return "" if result.success else f"Error ({result.error_code}): {result.error}"


def _data(result: ToolResult) -> str:
    """The tool's own JSON, never parsed and written again. A string loses its quotes."""
    if result.data_json == "null" and (result.content or not result.success):
        return ""
    if result.data_json.startswith('"') and (text := json_text.loads(result.data_json)).strip():
        return str(text.encode(errors="backslashreplace").decode())
    return result.data_json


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


def _capped(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    kept = text[:max_chars]
    if text[max_chars] in _IN_NUMBER:  # Half of a number would read as another number.
        kept = kept.rstrip(_IN_NUMBER)
    return (
        f"{kept}\n[Cut short: these are the first {len(kept):,} of {len(text):,} characters."
        " To see the rest, ask for less at a time. Do not repeat a write for it.]"
    )
