"""A call's `body` as bytes."""

import mimetypes
import re
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx2

from toolcrib_worker import to_json
from toolcrib_worker.toolkits.sources._openapi._bodies import BYTES, JSON, Media, essence, is_json
from toolcrib_worker.toolkits.sources._openapi._routes import invalid
from toolcrib_worker.toolkits.sources._openapi._styles import Style, as_text, query_text
from toolcrib_worker.toolkits.sources._openapi._xml import to_xml
from toolcrib_worker.toolkits.sources._reading import read_base64

_CHARSET = re.compile(r';\s*charset="?([\w-]+)', re.IGNORECASE)


class _Part(NamedTuple):
    filename: str | None
    content: bytes
    type: str | None


def encode(media: Media, value: Any) -> tuple[str, bytes]:
    """The content type and the content. Raises `ToolError`."""
    if media.kind == "multipart":
        return _multipart(media, value)
    if media.kind == "bytes":
        file = _file("body", value)
        return file.type or media.type, file.content
    if media.kind == "json":
        text = to_json(value)
    elif media.kind == "form" and not isinstance(value, str):
        text = query_text(list(_form(media, value)))
    elif media.kind == "lines" and not isinstance(value, str):
        lines = value if isinstance(value, list) else [value]
        text = "".join(f"{to_json(line)}\n" for line in lines)
    elif media.layout and not isinstance(value, str):
        text = to_xml(value, media.layout)
    else:
        text = as_text(value)
    if charset := _CHARSET.search(media.type):
        try:
            return media.type, text.encode(charset[1])
        except (LookupError, UnicodeError):
            raise invalid("body", f"it cannot be written in {charset[1]}") from None
    # Without it, many servers would read text as Latin-1.
    unclear = media.type.startswith("text/") and not text.isascii()
    return media.type + "; charset=utf-8" * unclear, text.encode()


def _members(media: Media, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise invalid("body", f"it must be an object to be sent as {media.type}")
    return value


def _form(media: Media, value: Any) -> Iterator[tuple[str, str]]:
    for name, member in _members(media, value).items():
        as_json = isinstance(member, dict) or is_json(media.part_types.get(name, ""))
        style = media.styles.get(name) or Style("json" if as_json else "form")
        yield from style.query_pairs(name, member)


def _multipart(media: Media, value: Any) -> tuple[str, bytes]:
    boundary = secrets.token_hex(16)
    content_type = f"{essence(media.type)}; boundary={boundary}"
    if not (parts := list(_parts(media, value))):
        return content_type, f"--{boundary}--\r\n".encode()
    headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
    return content_type, httpx2.Request("POST", "/", headers=headers, files=parts).read()


def _parts(media: Media, value: Any) -> Iterator[tuple[str, _Part]]:
    for name, member in _members(media, value).items():
        if member is None:
            continue
        declared = media.part_types.get(name, "")
        items = member if isinstance(member, list) else [member]
        if name in media.files:
            for file in (_file(f"body.{name}", item) for item in items):
                filename = file.filename or name
                guessed = mimetypes.types_map.get("." + filename.rpartition(".")[2].lower(), BYTES)
                yield name, _Part(filename, file.content, file.type or declared or guessed)
        elif style := media.styles.get(name):
            for key, text in style.pairs(name, member, str):
                yield key, _Part(None, text.encode(), None)
        elif is_json(declared):
            yield name, _Part(None, to_json(member).encode(), declared)
        else:
            for item in items:
                implied = JSON if isinstance(item, dict | list) else None
                yield name, _Part(None, as_text(item).encode(), declared or implied)


def _file(argument: str, value: Any) -> _Part:
    given = value if isinstance(value, dict) else {"base64": value}
    contents = [key for key in ("text", "base64") if given.get(key) is not None]
    if len(contents) != 1 or not all(isinstance(item, str | None) for item in given.values()):
        raise invalid(argument, "give a file as base64, or as an object with `text` or `base64`")
    if contents == ["text"]:
        content = given["text"].encode()
    else:
        try:
            content = read_base64(given["base64"])
        except ValueError:
            raise invalid(argument, 'it is not base64. Give text as {"text": "..."}') from None
    return _Part(given.get("filename"), content, given.get("content_type"))
