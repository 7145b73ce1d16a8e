"""A source's description, such as an OpenAPI document, from a file or a URL."""

import asyncio
import stat
from pathlib import Path
from typing import Any, NamedTuple

import httpx2

from toolcrib_worker import ConfigError, SetupContext, ToolError, detect_encoding
from toolcrib_worker.toolkits.sources._settings import MIB
from toolcrib_worker.toolkits.sources._upstream import Reply, Upstream, same_origin

MAX_DOCUMENT_BYTES = 64 * MIB


class Unreachable(ConfigError):
    """The document's host did not serve it this time, and may the next."""


class SourceText(NamedTuple):
    text: str
    address: str
    """The URL that relative references start from: the file's, or where redirects ended."""


async def read_document(
    setup: SetupContext[Any], upstream: Upstream, field: str, *, api_url: str = "", place: str = ""
) -> SourceText:
    """The text that the setting `field` names, or the further part of it that is at `place`.

    Credentials go only to the host of `api_url`.
    """
    place = place or setup.config.model_dump(by_alias=True)[field]
    if not place.startswith("/"):
        reply = await _fetch(upstream, httpx2.URL(place), field, api_url)
        raw, address = reply.body, str(reply.url.copy_with(fragment=None))
    elif setup.trusted:
        raw = await asyncio.to_thread(_read, Path(place), field)
        address = Path(place).as_uri()
    else:
        raise ConfigError("Only the operator or an admin may name a file. Give a URL.", field=field)
    if len(raw) > MAX_DOCUMENT_BYTES:
        limit = f"{MAX_DOCUMENT_BYTES // MIB} MiB"
        raise ConfigError(f"The document is larger than {limit}. Split it.", field=field)
    return SourceText(_text(setup, raw, field), address)


def _text(setup: SetupContext[Any], raw: bytes, field: str) -> str:
    if not (found := detect_encoding(raw)):
        raise ConfigError("The document is not text. Save it as UTF-8.", field=field)
    try:
        text = found.decode(raw)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        message = f"Line {line} is not valid {found.name}. Save it as UTF-8."
        raise ConfigError(message, field=field) from None
    if found.guessed and found.name != "utf-8":
        setup.warn(f"The document was read as {found.name}, which is a guess. Save it as UTF-8.")
    return text


def _read(path: Path, field: str) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigError(f"{path} is not a file. Name the document itself.", field=field)
        with path.open("rb") as file:
            return file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.", field=field) from None


async def _fetch(upstream: Upstream, url: httpx2.URL, field: str, api_url: str) -> Reply:
    signed = same_origin(httpx2.URL(api_url), url)
    request, most = httpx2.Request("GET", url), MAX_DOCUMENT_BYTES + 1
    try:
        reply = await upstream.send(None, request, safe=True, signed=signed, max_bytes=most)
    except ToolError as error:
        raise Unreachable(str(error), field=field) from None
    if reply.status != 200:
        hint = "Check the URL."
        if reply.status in (401, 403) and not signed:
            hint = "Credentials go only to the API's own host: name it, or save the document."
        failure = Unreachable if reply.status == 429 or reply.status >= 500 else ConfigError
        raise failure(f"The server answered HTTP {reply.status}. {hint}", field=field)
    return reply
