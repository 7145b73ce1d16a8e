"""Taking settings apart into what may be shown and what may not, and putting them together."""

from typing import Any

from toolcrib._formats.shape import Shape
from toolcrib_server.identity.redaction import secrets_in

Path = tuple[str, ...]


def split_secrets(shape: Shape, settings: dict[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """The settings without their secrets, and where those were.

    What the schema does not know counts as secret: it may be a password that an upgrade renamed.
    """
    public: dict[str, Any] = {}
    hidden: list[Path] = []
    for key, value in settings.items():
        name = shape.spelling(key)
        member = shape.member(name)
        known = name in shape.properties or shape.get("additionalProperties")
        if known and isinstance(value, dict) and not member.get("writeOnly"):
            public[name], inner = split_secrets(member, value)
            hidden += [(name, *path) for path in inner]
        elif value is None or (known and next(secrets_in(member, value), None) is None):
            public[name] = value
        else:
            hidden.append((name,))
    return public, hidden


def patched(shape: Shape, settings: Any, patch: Any) -> Any:
    """A JSON merge patch, in which a setting matches under any of its spellings."""
    if not isinstance(patch, dict):
        return patch
    members = settings if isinstance(settings, dict) else {}
    merged = {shape.spelling(key): value for key, value in members.items()}
    for key, value in patch.items():
        name = shape.spelling(key)
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = patched(shape.member(name), merged.get(name), value)
    return merged


def has(settings: Any, path: Path) -> bool:
    for step in path:
        if not isinstance(settings, dict) or step not in settings:
            return False
        settings = settings[step]
    return True
