"""Checking what is added. A prompt is kept as a resource of another kind, with slots."""

import re
import secrets
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from toolcrib import InvalidRequestError, LimitError, Prompt, Resource, ResourceInfo
from toolcrib._formats import json_text
from toolcrib._formats.library_files import guess_mime_type
from toolcrib._formats.suggest import quote
from toolcrib._formats.templates import MAX_SLOTS, MAX_TEMPLATE_BYTES, slots_in
from toolcrib._protocol.library import MAX_RESOURCE_BYTES
from toolcrib._protocol.limits import MIB, describe_size, utf8_size
from toolcrib._protocol.models import Scope
from toolcrib_server.search.ranking import count_words

Kind = Literal["resource", "prompt"]

MAX_NAME_BYTES = 512
MAX_DESCRIPTION = 2000
MAX_METADATA_BYTES = 8 * 1024

MAX_ENTRIES = 50_000
MAX_BYTES = 256 * MIB
MAX_WORDS = 5_000_000
"""These three are for all that one owner has. Words are counted once in each resource."""

_NOT_IN_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_MIME_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}( ?;[ -~]{1,100})?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Entry:
    info: ResourceInfo
    slots: tuple[str, ...]
    revision: str


Entries = dict[str, Entry]
"""By name. Never changed in place, so a thread may read it and identity says that it is current."""


@dataclass(frozen=True, slots=True)
class Draft:
    entry: Entry
    content: bytes
    size: int
    """With its name, description and metadata."""
    words: int

    def equals(self, entry: Entry, content: bytes) -> bool:
        """Whether putting this in the other's place would lose nothing."""
        own, other = (
            json_text.dumps(vars(each.info) | {"updated_at": 0}) for each in (self.entry, entry)
        )
        return own == other and self.content == content


def normal(name: str) -> str:
    """macOS spells accents in file names another way than keyboards do."""
    return unicodedata.normalize("NFC", name[: 2 * MAX_NAME_BYTES])


def check_totals(entries: int, size: int, words: int) -> None:
    for total, limit, what in (
        (entries, MAX_ENTRIES, f"{MAX_ENTRIES:,} resources and prompts"),
        (size, MAX_BYTES, f"{describe_size(MAX_BYTES)} of resources and prompts"),
        (words, MAX_WORDS, f"{MAX_WORDS:,} words in the search index"),
    ):
        if total > limit:
            raise LimitError(f"One owner may have {what}. Remove what is no longer needed.")


def searchable(info: ResourceInfo, content: bytes) -> Counter[str]:
    text = "" if info.binary else content.decode()
    metadata = " ".join(_texts(info.metadata))
    return count_words([(info.name, 4), (info.description, 3), (metadata, 2), (text, 1)])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)


def draft(item: Resource | Prompt, scope: Scope) -> Draft:
    """Slow for a long text. Raises `InvalidRequestError` or `LimitError`."""
    name = normal(item.name)
    if not name.strip() or utf8_size(name) > MAX_NAME_BYTES or _NOT_IN_NAME.search(name):
        raise InvalidRequestError(
            f"The name {quote(name)} must have 1 to {MAX_NAME_BYTES} bytes, and no control "
            "characters."
        )
    is_prompt = isinstance(item, Prompt)
    given = item.template if isinstance(item, Prompt) else item.content
    binary = not isinstance(given, str)
    try:
        content = given.encode() if isinstance(given, str) else given
        metadata_size = len(json_text.dumps(item.metadata).encode())
        about_size = len(f"{name}{item.description}".encode()) + metadata_size
    except (UnicodeError, json_text.JsonError):
        raise InvalidRequestError(f"{quote(name)} has text that is not valid Unicode.") from None
    for part, size, limit in (
        ("content", len(content), MAX_TEMPLATE_BYTES if is_prompt else MAX_RESOURCE_BYTES),
        ("metadata", metadata_size, MAX_METADATA_BYTES),
    ):
        if size > limit:
            raise LimitError(f"The {part} of {quote(name)} is past {describe_size(limit)}. Cut it.")
    if len(item.description) > MAX_DESCRIPTION:
        raise LimitError(
            f"The description of {quote(name)} is past {MAX_DESCRIPTION:,} characters."
        )
    slots = slots_in(item.template) if isinstance(item, Prompt) else []
    if len(slots) > MAX_SLOTS:
        raise LimitError(f"{quote(name)} has {len(slots)} slots. A prompt may have {MAX_SLOTS}.")
    mime_type = item.mime_type if isinstance(item, Resource) else "text/plain"
    if mime_type and not _MIME_TYPE.fullmatch(mime_type):
        raise InvalidRequestError(f'The mime_type of {quote(name)} must look like "text/plain".')
    info = ResourceInfo(
        name,
        description=item.description,
        mime_type=mime_type or guess_mime_type(name, binary=binary),
        metadata=item.metadata,
        scope=scope,
        size=len(content),
        binary=binary,
        updated_at=time.time(),
    )
    words = 0 if is_prompt else len(searchable(info, content))
    entry = Entry(info, tuple(slots), secrets.token_hex(8))
    return Draft(entry, content, len(content) + about_size, words)
