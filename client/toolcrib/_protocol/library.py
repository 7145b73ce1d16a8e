"""Resources and prompts as plain values."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from toolcrib._protocol.limits import MIB
from toolcrib._protocol.models import Scope

MAX_RESOURCE_BYTES = 8 * MIB
MAX_ADDED_AT_ONCE = 1000


@dataclass(frozen=True)
class ResourceInfo:
    """A resource without its content. The gateway sets the fields from `scope` on."""

    name: str
    _: KW_ONLY
    description: str = ""
    mime_type: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    scope: Scope = "user"
    size: int = 0
    """Of the content, in bytes."""
    binary: bool = False
    updated_at: float = 0.0
    """Seconds since the epoch."""


@dataclass(frozen=True)
class Resource(ResourceInfo):
    content: str | bytes = field(repr=False)


@dataclass(frozen=True)
class ResourceMatch(ResourceInfo):
    excerpt: str = ""
    """A little of its text, from around a word of the query if it has one."""


@dataclass(frozen=True)
class PromptInfo:
    """A prompt without its template. The gateway sets the fields from `scope` on."""

    name: str
    _: KW_ONLY
    description: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    scope: Scope = "user"
    slots: list[str] = field(default_factory=list)
    """In the order that they first appear."""
    updated_at: float = 0.0


@dataclass(frozen=True)
class Prompt(PromptInfo):
    template: str
