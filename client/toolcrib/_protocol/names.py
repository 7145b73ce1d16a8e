"""What toolkits, configurations and tools may be called."""

import hashlib
import re

MAX_SEGMENT_CHARS = 64
MAX_TOOL_NAME_CHARS = 256

NAME_RULE = (
    f"use up to {MAX_SEGMENT_CHARS} lower-case letters, digits and underscores, "
    "starting with a letter"
)
TOOL_NAME_RULE = (
    "use lower-case letters, digits and underscores, starting with a letter, "
    f"in segments joined by dots, up to {MAX_TOOL_NAME_CHARS} characters"
)
MCP_NAME_RULE = "use up to 64 ASCII letters, digits, underscores, hyphens and dots"
SCOPE_RULE = "use up to 256 printable ASCII characters, without spaces, quotes or backslashes"

LIBRARY_TOOLS = ("mcp.resources.", "mcp.prompts.")
"""Tools whose names start so serve a configuration's resources and prompts. No list has them."""

_MAX_FLAT_CHARS = 64
_DIGEST_CHARS = 12

_SEGMENT = "[a-z][a-z0-9_]*"
_NAME = re.compile(_SEGMENT)
_TOOL_NAME = re.compile(rf"{_SEGMENT}(\.{_SEGMENT})*")
_MCP_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SCOPE = re.compile(r"[!#-\[\]-~]{1,256}")


def is_name(text: str) -> bool:
    """Whether a toolkit or a configuration may have this name."""
    return len(text) <= MAX_SEGMENT_CHARS and _NAME.fullmatch(text) is not None


def is_tool_name(text: str) -> bool:
    """Whether this may follow a configuration's name in a tool's path."""
    return len(text) <= MAX_TOOL_NAME_CHARS and _TOOL_NAME.fullmatch(text) is not None


def flat_name(path: str) -> str:
    """A tool's name for a model: no dots, and at most 64 characters.

    It depends on the path alone, so no other tool can change it or take it: no path has a hyphen.
    """
    name = path.replace(".", "__")
    if len(name) <= _MAX_FLAT_CHARS and "__" not in path and "_." not in path:
        return name
    digest = hashlib.sha256(path.encode()).hexdigest()[:_DIGEST_CHARS]
    return f"{name[: _MAX_FLAT_CHARS - _DIGEST_CHARS - 1]}-{digest}"


def is_mcp_name(text: str) -> bool:
    return _MCP_NAME.fullmatch(text) is not None


def is_scope(text: str) -> bool:
    """Whether OAuth can carry this as one scope."""
    return _SCOPE.fullmatch(text) is not None
