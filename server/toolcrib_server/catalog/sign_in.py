"""MCP sources that are their own provider: each user signs in where the server says."""

from dataclasses import dataclass, field

from toolcrib._formats import json_text
from toolcrib._formats.jsonrpc import member, text_at
from toolcrib._formats.shape import fold


@dataclass(frozen=True)
class SignIn:
    url: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: list[str]


def sign_in_of(toolkit: str, settings_json: str) -> SignIn | None:
    """For a source with `auth.type: oauth`."""
    if toolkit != "mcp" or "oauth" not in settings_json.lower():
        return None
    settings = _folded(json_text.loads(settings_json))
    auth = _folded(settings.get("auth"))
    if fold(text_at(auth, "type")) != "oauth":
        return None
    scopes = member(auth, "scopes") or []
    return SignIn(
        text_at(settings, "url").strip(),
        str(auth.get("client_id") or ""),
        str(auth.get("client_secret") or ""),
        list(map(str, scopes)) if isinstance(scopes, list) else str(scopes).split(),
    )


def _folded(value: object) -> dict[str, object]:
    return {fold(key): item for key, item in value.items()} if isinstance(value, dict) else {}
